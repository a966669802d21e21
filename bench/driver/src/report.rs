//! What the commands share: choosing rows by name, and printing tables.

use anyhow::{Result, ensure};

/// The items whose names match a pattern: the whole name, or its start and a `*`.
pub fn select<T>(items: Vec<T>, patterns: &[String], name: fn(&T) -> &str) -> Result<Vec<T>> {
    let matches = |pattern: &str, item: &T| match pattern.strip_suffix('*') {
        Some(start) => name(item).starts_with(start),
        None => name(item) == pattern,
    };
    for pattern in patterns {
        let known = items.iter().any(|item| matches(pattern, item));
        let names = items.iter().map(name).collect::<Vec<_>>().join(", ");
        ensure!(known, "no row matches {pattern:?}; the rows are {names}");
    }
    let chosen = |item: &T| patterns.is_empty() || patterns.iter().any(|p| matches(p, item));
    Ok(items.into_iter().filter(chosen).collect())
}

pub fn print_header(columns: &[&str]) {
    print_row(columns);
    println!("|{}", "---|".repeat(columns.len()));
}

pub fn print_row(cells: &[&str]) {
    let cells: Vec<_> = cells.iter().map(|cell| cell.replace('|', "\\|")).collect();
    println!("| {} |", cells.join(" | "));
}

/// A figure to three digits or more, or a dash.
pub fn figure(value: Option<f64>) -> String {
    match value {
        None => "-".to_owned(),
        Some(value @ ..1.0) => format!("{value:.3}"),
        Some(value @ ..10.0) => format!("{value:.2}"),
        Some(value @ ..100.0) => format!("{value:.1}"),
        Some(value) => format!("{value:.0}"),
    }
}
