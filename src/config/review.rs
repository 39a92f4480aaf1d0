//! Finds every mistake in a config, where `Config::load` stops at the first.
//!
//! It uses the same reader. After each mistake it cuts out the part that is wrong, and reads the rest again.

use super::files::ConfigFile;
use super::mistake::Mistake;
use super::{Config, Volume, document};
use crate::formats::yaml::{self, Entry, Node, Place, PlacedError, Value};
use crate::sort;
use anyhow::{Error, Result};

/// Each mistake costs another reading, and nobody reads a longer list.
pub const MOST_MISTAKES: usize = 100;

/// All that is wrong with a config.
#[derive(Default)]
pub struct Review {
    /// In the order of the files and their lines.
    pub mistakes: Vec<Error>,
    /// The keys and values of which a part was cut out. That they lack something is then no mistake of its own.
    damaged: Vec<Place>,
    /// Whether a file could not be read at all, so that anything may seem to be lacking.
    lacks_a_file: bool,
}

impl Review {
    /// Reads and merges the files. `check_further` may find more in a config whose values are all valid.
    ///
    /// The config is what is left without the mistakes, and is good only for giving warnings unless there are none.
    pub fn of(files: Vec<ConfigFile>, check_further: impl Fn(&Config) -> Result<()>) -> (Self, Config) {
        let names: Vec<String> = files.iter().map(|file| file.name.clone()).collect();
        let mut review = Self::default();

        let mut config = Config::default();
        if let Some(mut document) = review.merge(files) {
            review.stand_in_for_selectors(&mut document);
            config = review.read_values(&mut document, check_further);
            review.compare_keys(&config, &document);
        }

        review.mistakes.truncate(MOST_MISTAKES);
        sort::sort_by_key(&mut review.mistakes, |mistake| {
            let place = PlacedError::place_of(mistake)?;
            Some((names.iter().position(|name| name == place.file()), place.line()))
        });
        (review, config)
    }

    fn merge(&mut self, files: Vec<ConfigFile>) -> Option<Node> {
        let mut series = yaml::Series::default();
        let mut merged = None;

        for ConfigFile { name, content } in files {
            let parsed = content.and_then(|bytes| series.parse_past_slips(&name, &bytes, &mut self.mistakes));

            if let Err(error) = parsed.and_then(|document| super::files::lay_over(&mut merged, document)) {
                self.mistakes.push(error);
                self.lacks_a_file = true;
            }
        }
        merged
    }

    /// Gives a made-up tag to each volume whose `id`, `tag` or `local` is wrong, since its other keys cannot be read
    /// without one.
    fn stand_in_for_selectors(&mut self, document: &mut Node) {
        let volumes = document.get_mut("volumes").map(Node::entries_mut).unwrap_or_default();

        for (number, volume) in volumes.iter_mut().enumerate() {
            let Err(error) = document::check_selector(volume) else { continue };
            let has_unknown_key =
                Volume::keys().and_then(|keys| document::refuse_unknown_volume_keys(&volume.node, &keys)).is_err();
            let Value::Map(entries) = &mut volume.node.value else { continue };

            let is_selector = |entry: &Entry| matches!(entry.key.as_str(), "id" | "tag" | "local");
            // A missing one may be the key that is misspelt, or be in the file that cannot be read.
            if entries.iter().any(is_selector) || !(has_unknown_key || self.lacks_a_file) {
                self.mistakes.push(error);
            }

            let place = volume.place.clone();
            let tag = Node { place: place.clone(), value: Value::Text(format!("stand-in {number}")) };
            entries.retain(|entry| !is_selector(entry));
            entries.push(Entry { key: "tag".into(), place: place.clone(), node: tag });
            self.damaged.push(place);
        }
    }

    fn read_values(&mut self, document: &mut Node, check_further: impl Fn(&Config) -> Result<()>) -> Config {
        while self.mistakes.len() < MOST_MISTAKES {
            let read = document::read_values(document).and_then(|config| check_further(&config).map(|()| config));
            let error = match read {
                Ok(config) => return config,
                Err(error) => error,
            };

            let Some(place) = PlacedError::place_of(&error).cloned() else {
                self.mistakes.push(error);
                break;
            };
            if !self.damaged.contains(&place) {
                self.mistakes.push(error);
            }
            if !cut_out(document, &place, &mut self.damaged) {
                break;
            }
        }
        Config::default()
    }

    fn compare_keys(&mut self, config: &Config, document: &Node) {
        for mistake in config.mistakes() {
            if !self.may_follow_from_another(&mistake, document) {
                self.mistakes.push(mistake.in_document(document));
            }
        }

        self.mistakes.extend(document::clashes(&config.volumes, document).take(MOST_MISTAKES));
    }

    /// Whether it is about a key that is missing, and that may only have been cut out.
    fn may_follow_from_another(&self, mistake: &Mistake, document: &Node) -> bool {
        mistake.is_a_lack && (self.lacks_a_file || self.damaged.contains(mistake.scope(document)))
    }
}

/// Removes the entry or the item at `place`, with each copy that an alias has made of it. Returns whether there was any.
fn cut_out(node: &mut Node, place: &Place, damaged: &mut Vec<Place>) -> bool {
    let mut has_cut = false;

    match &mut node.value {
        Value::Map(entries) => {
            has_cut = entries.extract_if(.., |entry| entry.place == *place || entry.node.place == *place).count() > 0;

            for entry in entries {
                if cut_out(&mut entry.node, place, damaged) {
                    damaged.push(entry.place.clone());
                    has_cut = true;
                }
            }
        }
        Value::List(items) => {
            has_cut = items.extract_if(.., |item| item.place == *place || cut_out(item, place, damaged)).count() > 0;
        }
        Value::Empty | Value::Null | Value::Text(_) => {}
    }

    if has_cut {
        damaged.push(node.place.clone());
    }
    has_cut
}
