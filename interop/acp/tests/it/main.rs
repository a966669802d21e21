//! One suite of behaviour tests, over every transport and on both versions.

mod rig;
mod sessions;
mod spec;
mod turns;
mod workspace;

use rig::{Carrier, Rig};
use tieline_acp::Version;

macro_rules! suite {
    ($($file:ident::$test:ident,)*) => {
        suite!(@on stdio_v1 Stdio V1 $($file $test)*);
        suite!(@on stdio_v2 Stdio V2 $($file $test)*);
        suite!(@on in_process_v1 InProcess V1 $($file $test)*);
        suite!(@on in_process_v2 InProcess V2 $($file $test)*);
        suite!(@on websocket_v1 WebSocket V1 $($file $test)*);
        suite!(@on websocket_v2 WebSocket V2 $($file $test)*);

        /// Runs the whole suite on stdio, and gives every frame of each connection.
        async fn transcribe(version: Version) -> Vec<rig::Frames> {
            let mut connections = Vec::new();
            $(
                let rig = Rig::new(Carrier::Stdio, version).tapped();
                rig::patiently($file::$test(&rig)).await;
                connections.extend(rig.frames());
            )*
            connections
        }
    };
    (@on $module:ident $carrier:ident $version:ident $($file:ident $test:ident)*) => {
        mod $module {
            use super::*;
            $(
                #[tokio::test(flavor = "multi_thread", worker_threads = 2)]
                async fn $test() {
                    rig::patiently($file::$test(&Rig::new(Carrier::$carrier, Version::$version))).await;
                }
            )*
        }
    };
}

suite! {
    turns::an_answer_streams_whole_and_in_order,
    turns::a_failed_turn_is_an_error_and_the_session_lives_on,
    turns::nothing_is_approved_unless_an_offered_option_allows_it,
    turns::a_cancelled_turn_ends_as_cancelled_with_its_tool_calls,
    turns::a_cancel_settles_an_open_request_for_permission,
    turns::a_question_that_the_agent_drops_is_withdrawn,
    turns::a_dropped_turn_is_cancelled_and_leaves_nothing_for_the_next,
    turns::every_update_folds_into_the_same_transcript,
    turns::a_subagent_asks_and_is_cancelled_by_itself,
    turns::the_user_answers_forms_and_visits,
    turns::tool_calls_and_terminals_are_stopped_one_by_one,
    turns::work_can_begin_without_a_prompt,
    turns::a_prompt_sent_again_with_its_key_runs_once,
    turns::what_a_peer_did_not_declare_fails_locally,
    sessions::modes_and_settings_are_checked_applied_and_stored,
    sessions::a_new_agent_replays_and_resumes_a_session,
    sessions::sessions_are_listed_renamed_and_deleted,
    sessions::a_fork_goes_its_own_way,
    sessions::closing_stops_the_turn_and_an_unknown_session_is_refused,
    sessions::sessions_work_side_by_side,
    sessions::the_setup_reaches_the_agent,
    sessions::a_login_comes_before_a_session,
    workspace::files_stay_inside_the_roots,
    workspace::commands_run_and_are_killed,
    workspace::an_mcp_server_inside_the_client_is_reached,
}
