//! What an agent means to do.

use std::path::PathBuf;

use tieline_jsonrpc::wire::{lenient, lenient_items};
use tieline_jsonrpc::{open_enum, tagged_union};

message! {
    /// The agent's one plan, whole. It replaces the last.
    pub struct Plan {
        /// The steps.
        #[serde(deserialize_with = "lenient_items::<_, PlanEntry, _>")]
        entries: Vec<PlanEntry>,
    }
}

impl Plan {
    /// The id that it has among named plans.
    pub const ID: &str = "plan";
}

message! {
    /// A step of a plan.
    pub struct PlanEntry {
        /// What to do.
        content: String,
        /// How much it matters.
        priority: Priority,
        /// How far it is.
        status: PlanStatus,
    }
}

open_enum! {
    /// How much a step matters.
    pub enum Priority {
        /// Much.
        High = "high",
        /// Somewhat.
        Medium = "medium",
        /// Little.
        Low = "low",
    }
}

open_enum! {
    /// How far a step is.
    pub enum PlanStatus {
        /// Not begun.
        Pending = "pending",
        /// Under way.
        InProgress = "in_progress",
        /// Done.
        Completed = "completed",
        /// Given up. A v1 client does not get such a step.
        Cancelled = "cancelled",
    }
}

message! {
    /// Adds or replaces a named plan.
    pub struct PlanUpdate {
        /// The plan, whole.
        plan: NamedPlan,
    }
}

tagged_union! {
    /// One of a session's plans.
    pub enum NamedPlan by "type" {
        /// A list of steps.
        Items(PlanItems) = "items",
        /// A document.
        Markdown(PlanDocument) = "markdown",
    }
}

wraps!(NamedPlan: Items(PlanItems), Markdown(PlanDocument));

impl NamedPlan {
    /// The plan's id.
    pub fn id(&self) -> &str {
        match self {
            Self::Items(plan) => &plan.plan_id,
            Self::Markdown(plan) => &plan.plan_id,
            Self::Unknown(plan) => {
                let id = plan.get("planId").and_then(|id| id.as_str());
                id.unwrap_or_default()
            }
        }
    }
}

impl From<Plan> for PlanUpdate {
    fn from(plan: Plan) -> Self {
        Self {
            plan: PlanItems::new(Plan::ID, plan.entries).into(),
            meta: plan.meta,
            extra: plan.extra,
        }
    }
}

message! {
    /// A plan that is a list of steps.
    pub struct PlanItems {
        /// Its id.
        plan_id: String,
        /// The steps.
        #[serde(deserialize_with = "lenient_items::<_, PlanEntry, _>")]
        entries: Vec<PlanEntry>,
    }
}

message! {
    /// A plan in Markdown.
    pub struct PlanDocument {
        /// Its id.
        plan_id: String,
        /// The text.
        content: String,
    }
    optional {
        /// The file that holds it.
        #[serde(deserialize_with = "lenient")]
        path: PathBuf,
    }
}

message! {
    /// Withdraws a named plan.
    pub struct PlanRemoved {
        /// Its id.
        plan_id: String,
    }
}
