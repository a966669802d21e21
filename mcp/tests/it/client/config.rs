use tieline_mcp::ServerConfig;
use tieline_mcp::host::{ConfigError, ConfigReader};

fn parse(text: &str) -> Result<Vec<ServerConfig>, ConfigError> {
    ConfigReader::new()
        .variable("TOKEN", "s3cret")
        .input("who", "ada")
        .parse("/w/.vscode/mcp.json", text)
}

fn arguments(server: &ServerConfig) -> Vec<String> {
    server
        .command()
        .unwrap()
        .get_args()
        .map(|it| it.to_string_lossy().into())
        .collect()
}

#[test]
fn both_forms_read_alike_as_people_save_them() {
    for list in ["mcpServers", "servers"] {
        let text = format!(
            "\u{feff}{{ // mine\r\n\"{list}\": {{ /* two */\r\n\
             \"a\": {{ \"command\": \"npx\", \"args\": [\"${{workspaceFolderBasename}}\", \"${{input:who}}\", \"${{NO:-8}}\", 9, ], }},\r\n\
             \"b\": {{ \"url\": \"https://x.example/mcp\", \"headers\": {{ \"Key\": \"${{env:TOKEN}}\" }} }},\r\n\
             \"off\": {{ \"command\": \"x\", \"disabled\": true }},\r\n}}, }}"
        );
        let servers = parse(&text).unwrap();
        assert_eq!(servers.len(), 2);
        assert_eq!(arguments(&servers[0]), ["w", "ada", "8", "9"]);
        assert_eq!(servers[1].url(), Some("https://x.example/mcp"));
        assert_eq!(servers[1].header("key").unwrap().expose(), "s3cret");
        assert!(!format!("{servers:?}").contains("s3cret"));
    }
}

#[test]
fn a_malformed_file_is_told_by_place_and_cause() {
    let cases = [
        (
            "{\"servers\": {\n\"a\": {\"command\": \"x\" \"args\": []}}}",
            2,
            "comma",
        ),
        (
            "{\"servers\": {\n\n\"a\": {\"command\": \"x\", \"args\": \"s3cret\"}}}",
            3,
            "\"args\" must be a list",
        ),
        (
            "{\"servers\": {\"a\": {}}}",
            1,
            "needs a \"command\" or a \"url\"",
        ),
        (
            "{\"servers\": {\"a\": {\"command\": \"x\"},\n\"a\": {}}}",
            2,
            "twice",
        ),
        ("{\"server\": {}}", 1, "neither"),
    ];
    for (text, line, cause) in cases {
        let error = parse(text).unwrap_err().to_string();
        assert!(
            error.contains(&format!("mcp.json:{line}:")) && error.contains(cause),
            "{error}"
        );
        assert!(!error.contains("s3cret"));
    }
}

#[test]
fn a_variable_that_is_not_set_costs_only_its_server() {
    let servers =
        parse(r#"{"servers": {"a": {"command": "${env:NOT_SET_HERE}"}, "b": {"command": "x"}}}"#)
            .unwrap();
    assert!(
        servers[0]
            .obstacle()
            .unwrap()
            .message()
            .contains("NOT_SET_HERE")
    );
    assert!(servers[1].obstacle().is_none());
}

#[test]
fn utf_16_and_an_environment_file_are_read() {
    let folder = tempfile::tempdir().unwrap();
    let text = "\u{feff}{\"servers\": {\"é\": {\"command\": \"x\", \"envFile\": \".env\"}}}";
    let bytes: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
    std::fs::write(folder.path().join("mcp.json"), bytes).unwrap();
    std::fs::write(
        folder.path().join(".env"),
        "\u{feff}# key\r\nKEY=\"a b\"\r\n",
    )
    .unwrap();
    let server = ConfigReader::new()
        .read(folder.path().join("mcp.json"))
        .unwrap()
        .remove(0);
    let command = server.command().unwrap();
    assert_eq!(server.name(), "é");
    assert_eq!(
        command.get_envs().collect::<Vec<_>>(),
        [("KEY".as_ref(), Some("a b".as_ref()))]
    );
}
