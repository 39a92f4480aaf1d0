//! Which local disks are a volume's, as a pure function of a survey.
//!
//! Disks that novanode has marked for the volume always win. Others are only candidates: the plan still has to find
//! the second sign on each, and that it may be overwritten.

use super::survey::{LocalDisk, Role, Survey};
use crate::config::{LocalKind, Tag};
use crate::reason::{Obstacle, Reason};
use crate::storage::block::VolumeId;
use crate::storage::select::{Base, BaseKind};
use crate::text::joined;

/// One volume's claim on the local disks.
#[derive(Clone, Debug)]
pub struct Wish {
    pub name: String,
    pub id: VolumeId,
    pub wants: Wants,
    pub may_stripe: bool,
}

/// How a volume's disks are found the first time.
#[derive(Clone, Debug)]
pub enum Wants {
    /// Nova has this tag on a local disk, and gives this address for it.
    Tagged {
        tag: Tag,
        address: Option<String>,
    },
    /// Nova has not told of this tag, which may yet turn out to be on a local disk.
    UnknownTag(Tag),
    Kind(LocalKind),
}

/// A volume's wish, beside those of the other volumes.
pub struct Choice<'a> {
    pub survey: &'a Survey,
    pub wish: &'a Wish,
    pub rivals: &'a [Wish],
}

impl Choice<'_> {
    pub fn make(&self) -> Result<Base, Obstacle> {
        let marked = self.marked_for(self.wish);
        let Some(first) = marked.first() else { return self.for_first_use() };

        let members = stripe_of(first);
        if marked.len() > members.unwrap_or(1) || marked.iter().any(|disk| stripe_of(disk) != members) {
            let why = format!("{} all bear its mark; refusing to choose", nodes(&marked));
            return Err(self.obstacle(Reason::SeveralDisks, why, "remove or wipe the ones that should not be here"));
        }

        match members {
            None => Ok(self.base(BaseKind::Local, &marked)),
            Some(count) if count == marked.len() => Ok(self.base(BaseKind::Stripe, &marked)),
            Some(count) => self.complete_stripe(marked, count),
        }
    }

    /// For a stripe of which not every member bears the mark.
    fn complete_stripe<'s>(&'s self, mut marked: Vec<&'s LocalDisk>, count: usize) -> Result<Base, Obstacle> {
        self.require_answers()?;

        // Every member is marked before the array is made. So while none is in an array, the rest may be untouched.
        let is_in_an_array = |disk: &&LocalDisk| disk.writing.as_ref().is_ok_and(|own| own.labels.is_raid_member());
        if !marked.iter().any(is_in_an_array) {
            let untouched = self.candidates()?;
            if marked.len() + untouched.len() == count {
                marked.extend(untouched);
                return Ok(self.base(BaseKind::Stripe, &marked));
            }
        }

        let why = format!("its stripe has {count} members, and of those only {} can be found", nodes(&marked));
        let advice = "novanode waits for the rest; if they are gone for good, so is the data";
        Err(self.obstacle(Reason::MemberMissing, why, advice))
    }

    fn for_first_use(&self) -> Result<Base, Obstacle> {
        self.require_answers()?;
        let candidates = self.candidates()?;

        match candidates.len() {
            0 => Err(self.obstacle(Reason::DiskMissing, "no local disk fits it", "it is mounted when one does")),
            1 => Ok(self.base(BaseKind::Local, &candidates)),
            _ if self.wish.may_stripe => Ok(self.base(BaseKind::Stripe, &candidates)),
            _ => {
                let why = format!("{} all fit it; refusing to choose", nodes(&candidates));
                Err(self.obstacle(Reason::SeveralDisks, why, "`stripe: true` makes one volume of them"))
            }
        }
    }

    /// Waits while a disk cannot be read, since that may be the one that bears the mark.
    fn require_answers(&self) -> Result<(), Obstacle> {
        if self.survey.silent.is_empty() && self.survey.disks.iter().all(|disk| disk.writing.is_ok()) {
            return Ok(());
        }

        Err(self.obstacle(Reason::DiskNotReady, "a disk that may be its own cannot be read", "see the kernel's log"))
    }

    /// The disks that fit the wish, and that no volume has marked or claims.
    fn candidates(&self) -> Result<Vec<&LocalDisk>, Obstacle> {
        let is_unmarked = |disk: &&LocalDisk| {
            !disk.is_marked_for(&self.wish.id) && !self.rivals.iter().any(|rival| disk.is_marked_for(&rival.id))
        };
        let mut candidates: Vec<&LocalDisk> = self.survey.disks.iter().filter(is_unmarked).collect();

        match &self.wish.wants {
            Wants::UnknownTag(_) => candidates.clear(),
            Wants::Tagged { tag, address } => {
                let address = self.usable_address(tag, address.as_deref())?;
                candidates.retain(|disk| is_at(disk, address) && disk.role == Role::Data);
                if candidates.is_empty() {
                    self.refuse_if_taken(address)?;
                }
            }
            Wants::Kind(kind) => {
                candidates.retain(|disk| disk.is_of(kind));
                // A rival that has its disks wants no more.
                for rival in self.rivals.iter().filter(|rival| self.marked_for(rival).is_empty()) {
                    self.yield_to(rival, &mut candidates)?;
                }
            }
        }
        Ok(candidates)
    }

    fn usable_address<'a>(&self, tag: &Tag, address: Option<&'a str>) -> Result<&'a str, Obstacle> {
        address.ok_or_else(|| {
            self.obstacle(
                Reason::TagOnLocalDisk,
                format!("tag {tag} is on a local disk, and Nova gives no address for it, so nothing proves which disk it is"),
                "Nova gives one only on virtio-blk; name the disk by `local: ephemeral`, or tag a Cinder volume instead",
            )
        })
    }

    /// Refuses an address at which there is a disk that cannot be the volume's.
    fn refuse_if_taken(&self, address: &str) -> Result<(), Obstacle> {
        let local = self.survey.disks.iter().map(|local| &local.disk);
        let mut all = local.chain(self.survey.others.iter().map(|(disk, _)| disk));
        let Some(disk) = all.find(|disk| disk.block.pci_address() == Some(address)) else { return Ok(()) };

        let why = format!("Nova gives its address as {address}, but {} is there", disk.block.node().display());
        let advice = "Nova's addresses date from when the server was made; name the disk by `local: ephemeral`";
        Err(self.obstacle(Reason::LocalDiskInDoubt, why, advice))
    }

    /// Takes the disk of a rival's tag out of the candidates, or says why it cannot be told which disks are its.
    fn yield_to(&self, rival: &Wish, candidates: &mut Vec<&LocalDisk>) -> Result<(), Obstacle> {
        let name = &rival.name;

        match &rival.wants {
            _ if candidates.is_empty() => Ok(()),
            Wants::Tagged { address: Some(address), .. } if leads_to_a_local_disk(self.survey, address) => {
                candidates.retain(|disk| !is_at(disk, address));
                Ok(())
            }
            Wants::Tagged { tag, .. } => Err(self.obstacle(
                Reason::LocalDiskInDoubt,
                format!("tag {tag} of volume {name} is on a local disk, and nothing shows which"),
                format!("put volume {name} on a Cinder volume, or make it one of this volume's `binds`"),
            )),
            Wants::UnknownTag(tag) => Err(self.obstacle(
                Reason::TagUnknown,
                format!("tag {tag} of volume {name} is not known yet, and may be on one of its disks"),
                "novanode waits until Nova reports that tag",
            )),
            Wants::Kind(kind) if candidates.iter().any(|disk| disk.is_of(kind)) => Err(self.obstacle(
                Reason::LocalDiskInDoubt,
                format!("a disk that fits it fits volume {name} too"),
                "make their `local` keys tell the disks apart",
            )),
            Wants::Kind(_) => Ok(()),
        }
    }

    fn marked_for(&self, wish: &Wish) -> Vec<&LocalDisk> {
        self.survey.disks.iter().filter(|disk| disk.is_marked_for(&wish.id)).collect()
    }

    fn base(&self, kind: BaseKind, disks: &[&LocalDisk]) -> Base {
        Base { id: self.wish.id.clone(), kind, disks: disks.iter().map(|local| local.disk.clone()).collect() }
    }

    /// An obstacle that also lists what was seen.
    fn obstacle(&self, reason: Reason, why: impl AsRef<str>, advice: impl AsRef<str>) -> Obstacle {
        let lines = [
            &format!("cannot use volume {}: {}", self.wish.name, why.as_ref()),
            &self.survey.describe(),
            advice.as_ref(),
        ];

        reason.because(joined(lines.iter().filter(|line| !line.is_empty()), "\n"))
    }
}

/// Whether an address still leads to a local disk. One that does not is out of date, and its disk is elsewhere.
fn leads_to_a_local_disk(survey: &Survey, address: &str) -> bool {
    survey.disks.iter().any(|disk| is_at(disk, address))
}

fn is_at(local: &LocalDisk, address: &str) -> bool {
    local.disk.block.pci_address() == Some(address)
}

fn stripe_of(disk: &LocalDisk) -> Option<usize> {
    disk.writing.as_ref().ok()?.stripe_of
}

fn nodes(disks: &[&LocalDisk]) -> String {
    joined(disks.iter().map(|local| local.disk.block.node().display().to_string()), " and ")
}
