//! Makes the man pages from the templates beside this file, which include parts of docs/.
//!
//! Usage, from the project's top: man-pages VERSION DATE FOLDER

mod render;

use std::error::Error;
use std::fs;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

/// The name and section of each page. Its template is `NAME.SECTION.md`.
const PAGES: [(&str, &str); 2] = [("novanode", "8"), ("novanode.yaml", "5")];

fn main() -> Result<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [version, date, folder] = arguments.as_slice() else {
        return Err("usage: man-pages VERSION DATE FOLDER".into());
    };

    for (name, section) in PAGES {
        let markdown = with_includes(&read(&format!("packaging/man/{name}.{section}.md"))?)?;
        let title = [&name.to_uppercase(), section, date, &format!("novanode {version}")];

        fs::write(format!("{folder}/{name}.{section}"), render::man_page(title, &markdown))?;
    }

    Ok(())
}

/// The template with each line `{{include FILE}}` or `{{include FILE#Heading}}` replaced by what it names.
fn with_includes(template: &str) -> Result<String> {
    let mut markdown = String::new();

    for line in template.lines() {
        match line.strip_prefix("{{include ") {
            Some(rest) => markdown += &included(rest.trim_end_matches('}'))?,
            None => markdown += line,
        }
        markdown.push('\n');
    }

    Ok(markdown)
}

/// A whole page less its title, or one section with its subsections less its heading.
fn included(reference: &str) -> Result<String> {
    let Some((file, heading)) = reference.split_once('#') else {
        let page = read(reference)?;
        let (_title, body) = page.split_once('\n').unwrap_or_default();
        return Ok(body.into());
    };

    let page = read(file)?;
    let Some((_, rest)) = page.split_once(&format!("\n## {heading}\n")) else {
        return Err(format!("{file} has no section `{heading}`, which a man page is made from").into());
    };

    Ok(rest.split("\n## ").next().unwrap_or_default().into())
}

/// The text of a file. An error names it.
fn read(file: &str) -> Result<String> {
    fs::read_to_string(file).map_err(|error| format!("{file}: {error}").into())
}
