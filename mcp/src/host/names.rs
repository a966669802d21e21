//! Tool names that every model's API takes: up to 64 of `A-Z a-z 0-9 _ -`.
//!
//! A name depends on its own server and tool alone, so that it keeps its
//! meaning while other servers and tools come and go.

pub(super) const SEPARATOR: &str = "__";
const MAX_NAME: usize = 64;
const MAX_PREFIX: usize = 30;

/// What a server's tools begin with. It neither holds the separator nor ends
/// in half of one, so a name splits in only one way.
pub(super) fn prefix(server: &str) -> String {
    let words = server
        .split(|c| !is_allowed(c) || c == '_')
        .filter(|word| !word.is_empty());
    fit(server, words.collect::<Vec<_>>().join("_"), MAX_PREFIX)
}

pub(super) fn qualified(prefix: &str, tool: &str) -> String {
    let room = MAX_NAME - prefix.len() - SEPARATOR.len();
    let tool = fit(tool, tool.replace(|c| !is_allowed(c), "_"), room);
    [prefix, SEPARATOR, &tool].concat()
}

/// A name that had to change ends in a digest of what it was.
fn fit(original: &str, mut clean: String, room: usize) -> String {
    if clean == original && (1..=room).contains(&clean.len()) {
        return clean;
    }
    // FNV-1a, which unlike the standard hasher is the same in every release.
    let step = |hash: u32, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193);
    let digest = format!("-{:08x}", original.bytes().fold(0x811c_9dc5, step));
    clean.truncate(room - digest.len());
    clean + &digest
}

fn is_allowed(c: char) -> bool {
    c.is_ascii_alphanumeric() || c == '_' || c == '-'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn plain_names_are_joined_as_they_are() {
        assert_eq!(
            qualified(&prefix("git_hub"), "list-issues"),
            "git_hub__list-issues"
        );
    }

    #[test]
    fn awkward_names_stay_valid_and_apart() {
        let long = "x".repeat(200);
        let parts = [
            "a",
            "a_",
            "_a",
            "a__b",
            "a b",
            "a.b",
            "a_b",
            "b",
            "",
            "日本",
            "中国",
            &long,
            &long[1..],
        ];
        let mut seen = std::collections::HashSet::new();
        for server in parts {
            for tool in parts {
                let name = qualified(&prefix(server), tool);
                assert!(
                    name.len() <= MAX_NAME && name.chars().all(is_allowed),
                    "{name}"
                );
                assert_eq!(name.split_once(SEPARATOR).unwrap().0, prefix(server));
                assert!(seen.insert(name), "{server:?} and {tool:?} collide");
            }
        }
    }
}
