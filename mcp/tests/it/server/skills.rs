use std::fs;

use serde_json::json;
use tieline_mcp::SkillDef;

use super::wire::{MODERN, Wire, server};

#[tokio::test]
async fn a_folder_is_served_with_its_digests() {
    let folder = tempfile::tempdir().unwrap();
    let manifest = "---\r\n# A comment\r\nname: pdf-forms\r\ndescription: \"Fills: forms\"\r\nlicense: MIT\r\n---\r\nBody";
    fs::create_dir(folder.path().join("more")).unwrap();
    for (path, text) in [
        ("SKILL.md", &*format!("\u{feff}{manifest}")),
        ("more/a b.txt", "abc"),
        (".env", "KEY=1"),
    ] {
        fs::write(folder.path().join(path), text).unwrap();
    }
    let mut wire = Wire::open(
        &server().mount(SkillDef::from_dir(folder.path()).unwrap()),
        MODERN,
    )
    .await;

    let skill = wire.result("skills/list", json!({})).await["skills"][0].take();
    assert_eq!(
        skill["frontmatter"],
        json!({ "name": "pdf-forms", "description": "Fills: forms", "license": "MIT" })
    );
    let digest = "sha256:ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad";
    let file = json!({ "uri": "skill://pdf-forms/more/a%20b.txt", "digest": digest, "size": 3 });
    assert_eq!(skill["resources"].as_array().unwrap()[1..], [file]);
    let uri = json!({ "uri": skill["uri"] });
    assert_eq!(wire.result("skills/get", uri.clone()).await["skill"], skill);
    assert_eq!(
        wire.result("resources/read", uri.clone()).await["contents"][0]["text"],
        manifest
    );

    let listing = wire
        .result(
            "resources/directory/read",
            json!({ "uri": "skill://pdf-forms" }),
        )
        .await;
    assert_eq!(
        listing["resources"][1],
        json!({ "uri": "skill://pdf-forms/more", "name": "more", "mimeType": "inode/directory" })
    );
    assert_eq!(
        wire.error("resources/directory/read", uri).await["code"],
        -32602
    );
}

#[tokio::test]
async fn a_skill_that_is_replaced_leaves_no_file_behind() {
    let skill = || SkillDef::new("---\nname: a\ndescription: d\n---\n").unwrap();
    let server = server().mount(skill().file("old.md", "").unwrap());
    server.live().add(skill()).unwrap();
    let listed = Wire::open(&server, MODERN)
        .await
        .result("resources/list", json!({}))
        .await;
    assert_eq!(listed["resources"].as_array().unwrap().len(), 1);
}

#[test]
fn an_unsound_skill_is_refused_with_its_cause() {
    for (manifest, cause) in [
        ("# Title", "header"),
        ("---\nname: a\n", "header"),
        ("---\nname: a\n---", "description"),
        ("---\nname: Two Words\ndescription: d\n---", "lower-case"),
        ("---\nname: a\ndescription: a: b\n---", "line 3"),
    ] {
        let error = SkillDef::new(manifest).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    }
    assert!(
        SkillDef::new("---\nname: a\ndescription: d\n---")
            .unwrap()
            .file("../b", "")
            .is_err()
    );
}
