//! The names of the methods.

pub(crate) const INITIALIZE: &str = "initialize";
pub(crate) const CANCEL_REQUEST: &str = "$/cancel_request";

pub(crate) const LOGIN_V1: &str = "authenticate";
pub(crate) const LOGIN_V2: &str = "auth/login";
pub(crate) const LOGOUT_V1: &str = "logout";
pub(crate) const LOGOUT_V2: &str = "auth/logout";
pub(crate) const AUTH_STATUS: &str = "auth/status";
pub(crate) const AUTH_UPDATE: &str = "auth/status_update";

pub(crate) const NEW: &str = "session/new";
pub(crate) const LOAD: &str = "session/load";
pub(crate) const RESUME: &str = "session/resume";
pub(crate) const FORK: &str = "session/fork";
pub(crate) const LIST: &str = "session/list";
pub(crate) const CLOSE: &str = "session/close";
pub(crate) const DELETE: &str = "session/delete";
pub(crate) const SET_TITLE: &str = "session/set_title";
pub(crate) const SET_MODE: &str = "session/set_mode";
pub(crate) const SET_CONFIG: &str = "session/set_config_option";

pub(crate) const PROMPT: &str = "session/prompt";
pub(crate) const CANCEL: &str = "session/cancel";
pub(crate) const CANCEL_TOOL_CALL: &str = "tool_call/cancel";
pub(crate) const CANCEL_TERMINAL: &str = "terminal/cancel";
pub(crate) const UPDATE: &str = "session/update";

pub(crate) const PERMISSION: &str = "session/request_permission";
pub(crate) const ELICIT: &str = "elicitation/create";
pub(crate) const ELICITED: &str = "elicitation/complete";

pub(crate) const READ_FILE: &str = "fs/read_text_file";
pub(crate) const WRITE_FILE: &str = "fs/write_text_file";
pub(crate) const CREATE_TERMINAL: &str = "terminal/create";
pub(crate) const TERMINAL_OUTPUT: &str = "terminal/output";
pub(crate) const AWAIT_TERMINAL: &str = "terminal/wait_for_exit";
pub(crate) const KILL_TERMINAL: &str = "terminal/kill";
pub(crate) const RELEASE_TERMINAL: &str = "terminal/release";
