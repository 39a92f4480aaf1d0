//! A plan as a sentence, such as "made ext4 on /dev/vdb and mounted it at /var/lib/etcd".

use super::{Action, Case, LayerStep};

#[derive(Clone, Copy, PartialEq)]
pub enum Tense {
    /// What follows "would".
    Present,
    Past,
}

impl Tense {
    /// The first clause names the disks, and the others say "it".
    pub fn describe(self, case: Case, layers: &[LayerStep], action: Action) -> String {
        let mut verbs: Vec<String> = layers.iter().map(|&step| self.verb_for(step).into()).collect();
        match action {
            Action::Mount(_) => {}
            Action::Finish(filesystem) => verbs.push(format!("{} the {filesystem} on", self.of("finish", "finished"))),
            Action::Format(filesystem) => verbs.push(format!("{} {filesystem} on", self.of("make", "made"))),
        }

        let mount = self.of("mount", "mounted");
        let Some((first, others)) = verbs.split_first() else { return format!("{mount} {}", case.place()) };
        let others: String = others.iter().map(|verb| format!(", {verb} it")).collect();
        format!("{first} {}{others} and {mount} it at {}", case.nodes(), case.paths())
    }

    fn verb_for(self, step: LayerStep) -> &'static str {
        match step {
            LayerStep::MakeStripe => self.of("stripe", "striped"),
            LayerStep::AssembleStripe => self.of("assemble", "assembled"),
            LayerStep::MakeLuks => self.of("encrypt", "encrypted"),
            LayerStep::OpenLuks => self.of("unlock", "unlocked"),
        }
    }

    fn of(self, present: &'static str, past: &'static str) -> &'static str {
        if self == Self::Present { present } else { past }
    }
}
