//! Finds the uses of a symbol in a project, through a language server on the `PATH`.
//!
//! `cargo run --example lsp-references -- /path/to/project Session::send`

use tieline_lsp_bridge::Workspace;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [root, symbol] = &arguments[..] else {
        return Err("expected FOLDER SYMBOL".into());
    };
    let workspace = Workspace::open(root)?;
    let found = workspace.references(symbol.as_str()).await?;
    for place in &found.value.uses {
        println!("{place}: {:?}", place.preview);
    }
    println!("The answer is {}", found.state);
    Ok(())
}
