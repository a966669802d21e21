//! Progress, logs, cancellation and subscriptions.

use serde_json::Value;
use tieline_jsonrpc::{open_enum, record};

notification! {
    /// The params of a notification that has none of its own.
    pub struct Notice {}
}

notification! {
    /// How far a request has come.
    pub struct ProgressParams {
        /// The token that the request gave.
        progress_token: Value,
        /// The work done. It grows with every report.
        progress: f64,
    }
    optional {
        /// The whole of the work, if known.
        total: f64,
        /// What is going on, for a person to read.
        message: String,
    }
}

notification! {
    /// Withdraws a request.
    pub struct CancelledParams {
        /// The request's id.
        request_id: Value,
    }
    optional {
        /// Why.
        reason: String,
    }
}

open_enum! {
    /// How severe a log message is, as in syslog. Graver levels compare as greater.
    #[derive(PartialOrd, Ord)]
    pub enum LogLevel {
        /// Detail for developers.
        Debug = "debug",
        /// Normal operation.
        Info = "info",
        /// Normal, but worth noting.
        Notice = "notice",
        /// Something may be wrong.
        Warning = "warning",
        /// An operation failed.
        Error = "error",
        /// A component failed.
        Critical = "critical",
        /// Someone must act now.
        Alert = "alert",
        /// The system is unusable.
        Emergency = "emergency",
    }
}

notification! {
    /// A log message.
    pub struct LogParams {
        /// How severe it is.
        level: LogLevel,
        /// The message: a string, or any other JSON.
        #[serde(default)]
        data: Value,
    }
    optional {
        /// The component that it comes from.
        logger: String,
    }
}

params! {
    /// Sets which log messages a legacy session gets.
    pub struct SetLevelParams {
        /// The least severe level to send.
        level: LogLevel,
    }
}

record! {
    /// Which changes a listener hears of.
    pub struct SubscriptionFilter {}
    optional {
        /// Changes to the list of tools.
        tools_list_changed: bool,
        /// Changes to the list of prompts.
        prompts_list_changed: bool,
        /// Changes to the list of resources.
        resources_list_changed: bool,
        /// Changes to the resources with these URIs.
        resource_subscriptions: Vec<String>,
        /// Changes to the tasks with these ids.
        task_ids: Vec<String>,
    }
}

params! {
    /// Starts listening for changes. The request stays open while they are sent.
    pub struct ListenParams {
        /// The changes to send.
        notifications: SubscriptionFilter,
    }
}

notification! {
    /// The first message of a subscription.
    pub struct AcknowledgedParams {
        /// The part of the filter that the server will honour.
        notifications: SubscriptionFilter,
    }
}

notification! {
    /// A resource has changed.
    pub struct ResourceUpdatedParams {
        /// Its address, which may lie below the one subscribed to.
        uri: String,
    }
}
