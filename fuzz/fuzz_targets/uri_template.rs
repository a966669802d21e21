//! A template on the first line, matched against the rest.
#![no_main]

#[path = "../../mcp/src/server/catalog/template.rs"]
mod template;

libfuzzer_sys::fuzz_target!(|input: &str| {
    if let Some((text, uri)) = input.split_once('\n')
        && let Ok(template) = template::Template::parse(text)
        && let Some(values) = template.matches(uri)
    {
        for (name, _) in values {
            assert!(template.variables().any(|known| known == name));
        }
    }
});
