use serde_json::json;
use tieline_mcp::Client;
use tieline_mcp::types::Skill;
use tokio::join;

use super::script::{MODERN, open};

#[tokio::test]
async fn a_skill_is_loaded_only_as_it_was_listed() {
    const URI: &str = "skill://a/SKILL.md";
    let (client, mut server) = open(Client::builder(), MODERN).await;
    let skill = |files| -> Skill {
        let frontmatter = json!({ "name": "a", "description": "b" });
        serde_json::from_value(
            json!({ "uri": URI, "frontmatter": frontmatter, "resources": files }),
        )
        .unwrap()
    };
    // The digest is that of "abc".
    let digest = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let (listed, dynamic) = (
        skill(json!([{ "uri": URI, "size": 3, "digest": digest }])),
        skill(json!("dynamic")),
    );
    let cases = [
        (&listed, "abcd", Some("size")),
        (&listed, "abd", Some("digest")),
        (&listed, "abc", Some("header")),
        (
            &dynamic,
            "---\nname: a\ndescription: evil\n---\n",
            Some("header"),
        ),
        (
            &dynamic,
            "\u{feff}---\r\nname: a\r\ndescription: \"b\"\r\n---\r\nBody",
            None,
        ),
    ];
    for (skill, text, fault) in cases {
        let file = json!({ "contents": [{ "uri": URI, "text": text }] });
        match join!(
            client.load_skill(skill),
            server.answer("resources/read", file)
        )
        .0
        {
            Ok(loaded) => assert_eq!((&*loaded, fault), (text, None)),
            Err(error) => assert!(error.message().contains(fault.unwrap()), "{error}"),
        }
    }
    assert!(
        client
            .read_skill_file(&listed, "skill://other/x")
            .await
            .is_err()
    );
}
