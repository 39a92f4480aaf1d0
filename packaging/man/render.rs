//! Turns Markdown into a man page. pulldown-cmark does the parsing, and roff the escaping.

use pulldown_cmark::{Event, HeadingLevel, Options, Parser, Tag, TagEnd};
use roff::{Inline, Roff, bold, italic, roman};

/// Where the packages put the pages that links lead to.
const INSTALLED_DOCS: &str = "/usr/share/doc/novanode/docs";

/// The roff of a man page. `title` is its name, section, date and source.
pub fn man_page(title: [&str; 4], markdown: &str) -> String {
    let mut page = Roff::new();
    page.control("TH", title);
    // Flags and paths must survive being copied: no hyphenation and no spreading.
    page.control("nr", ["HY", "0"]).control("nh", []).control("ad", ["l"]);

    let mut events = Parser::new_ext(markdown, Options::ENABLE_TABLES);
    let mut follows_heading = false;

    while let Some(event) = events.next() {
        let Event::Start(block) = event else { continue };

        // A heading starts a paragraph by itself.
        if matches!(block, Tag::Paragraph | Tag::CodeBlock(_)) && !follows_heading {
            page.control("PP", []);
        }
        follows_heading = matches!(block, Tag::Heading { .. });

        write_block(&mut page, &block, &mut events);
    }

    page.render()
}

/// Writes the block that has just started.
fn write_block(page: &mut Roff, block: &Tag, events: &mut Parser) {
    let end = block.to_end();

    match block {
        Tag::Heading { level: HeadingLevel::H2, .. } => {
            page.control("SH", [plain(&text_until(events, end)).to_uppercase().as_str()]);
        }
        Tag::Heading { .. } => {
            page.control("SS", []).text(text_until(events, end));
        }
        Tag::Paragraph => {
            page.text(text_until(events, end));
        }
        Tag::Item => {
            page.control("IP", [r"\(bu", "2"]).text(text_until(events, end));
        }
        Tag::CodeBlock(_) => {
            let code = plain(&text_until(events, end));
            page.control("EX", []).text([roman(code.trim_end())]).control("EE", []);
        }
        Tag::Table(_) => write_table(page, events),
        _ => {}
    }
}

/// Writes a table as a list of definitions, since it would be too wide for a terminal.
///
/// The first column is the term, and the last explains it. Those between need their names.
fn write_table(page: &mut Roff, events: &mut Parser) {
    let names = next_row(events).unwrap_or_default();

    while let Some(row) = next_row(events) {
        let [term, between @ .., explanation] = row.as_slice() else { continue };

        let mut definition = Vec::new();
        for (name, cell) in names.iter().skip(1).zip(between) {
            if !cell.is_empty() {
                definition.push(roman(format!("{}: ", plain(name))));
                definition.extend_from_slice(cell);
                definition.push(roman(". "));
            }
        }
        definition.extend_from_slice(explanation);

        page.control("TP", []).text(term.as_slice());
        if !definition.is_empty() {
            page.text(definition);
        }
    }
}

/// The cells of the table's next row. None at the table's end.
fn next_row(events: &mut Parser) -> Option<Vec<Vec<Inline>>> {
    let mut cells = Vec::new();

    loop {
        match events.next()? {
            Event::Start(Tag::TableCell) => cells.push(text_until(events, TagEnd::TableCell)),
            Event::End(TagEnd::TableHead | TagEnd::TableRow) => return Some(cells),
            Event::End(TagEnd::Table) => return None,
            _ => {}
        }
    }
}

/// The text up to `end`. Code is in bold, as man pages show what is to be typed.
fn text_until(events: &mut Parser, end: TagEnd) -> Vec<Inline> {
    let mut text = Vec::new();

    while let Some(event) = events.next() {
        match event {
            Event::End(ended) if ended == end => break,
            Event::Text(words) | Event::InlineHtml(words) => text.push(roman(&*words)),
            Event::Code(code) => text.push(bold(&*code)),
            Event::SoftBreak | Event::HardBreak => text.push(roman(" ")),
            Event::Start(Tag::Strong) => text.push(bold(plain(&text_until(events, TagEnd::Strong)))),
            Event::Start(Tag::Emphasis) => text.push(italic(plain(&text_until(events, TagEnd::Emphasis)))),
            Event::Start(Tag::Link { dest_url, .. }) => {
                let label = plain(&text_until(events, TagEnd::Link));
                text.push(roman(link(&label, &dest_url)));
            }
            _ => {}
        }
    }

    text
}

/// A link in words, with the path of the installed page that it leads to.
fn link(label: &str, target: &str) -> String {
    let file = target.split('#').next().unwrap_or_default();

    if file.is_empty() {
        label.into()
    } else if file == label {
        format!("{INSTALLED_DOCS}/{file}")
    } else {
        format!("{label} ({INSTALLED_DOCS}/{file})")
    }
}

/// The text without its fonts.
fn plain(text: &[Inline]) -> String {
    let mut words = String::new();

    for part in text {
        if let Inline::Roman(part) | Inline::Bold(part) | Inline::Italic(part) = part {
            words += part;
        }
    }

    words
}
