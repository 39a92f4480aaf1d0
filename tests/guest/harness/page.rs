//! Runs the commands of a page of the manual, as printed and in their order.

use super::Guest;
use crate::support::process::Finished;
use std::collections::VecDeque;

/// The blocks of shell that are still to be run.
pub struct Page(VecDeque<String>);

impl Page {
    /// `replacements` fill in what a reader would, such as a volume's ID. The `openstack` commands are for tests/cloud.
    pub fn new(text: &str, replacements: &[(&str, &str)]) -> Self {
        let text = replacements.iter().fold(text.to_owned(), |text, (printed, real)| text.replace(printed, real));
        let blocks = text.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap());

        Self(blocks.filter(|block| !block.starts_with("openstack ")).map(String::from).collect())
    }

    /// Runs the next block. It must hold `words`, so that a test and its page cannot drift apart.
    #[track_caller]
    pub fn run(&mut self, guest: &mut Guest, words: &str) -> Finished {
        let block = self.0.pop_front().expect("the page has no more commands");
        assert!(block.contains(words), "the next block lacks {words:?}:\n{block}");

        guest.try_sh(&block)
    }

    #[track_caller]
    pub fn finish(self) {
        assert!(self.0.is_empty(), "these were not run: {:#?}", self.0);
    }
}
