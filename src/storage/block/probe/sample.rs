//! The blank check: reads parts of a disk that has no signature, and says what they show.

use super::places::{KIB, places};
use super::{Content, magic};
use crate::text::size;
use nix::fcntl::{PosixFadviseAdvice, posix_fadvise};
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

/// The most bytes in one read.
const CHUNK: usize = 256 * KIB as usize;

/// Samples a device of `length` bytes. It is blank only if every read succeeds and gives only zeros.
pub fn examine(device: &File, length: u64) -> Content {
    let places = places(length);
    log::debug!("libblkid recognises nothing, so reading {} places on the disk", places.len());

    prefetch(device, &places);
    judge(length, &places, |buffer, offset| device.read_exact_at(buffer, offset))
}

/// Asks the kernel to start all the reads at once, and to read no further ahead. It is only advice, so it may fail.
fn prefetch(device: &File, places: &[Range<u64>]) {
    let _ = posix_fadvise(device, 0, 0, PosixFadviseAdvice::POSIX_FADV_RANDOM);
    for place in places {
        let count = place.end - place.start;
        let _ = posix_fadvise(device, place.start as i64, count as i64, PosixFadviseAdvice::POSIX_FADV_WILLNEED);
    }
}

/// Says what the places hold. `read` fills a buffer from an offset on the disk.
///
/// It reads on after finding data, since a read error or a backup superblock further on forbids more.
fn judge(length: u64, places: &[Range<u64>], mut read: impl FnMut(&mut [u8], u64) -> io::Result<()>) -> Content {
    if length == 0 {
        return Content::Unreadable("its size is 0".into());
    }

    let mut buffer = vec![0; CHUNK];
    let zeros = vec![0; CHUNK];
    let mut first_data = None;
    for place in places {
        for offset in place.clone().step_by(CHUNK) {
            let count = CHUNK.min((place.end - offset) as usize);
            let chunk = &mut buffer[..count];
            if let Err(error) = read(chunk, offset) {
                return Content::Unreadable(format!("at {}: {error}", size(offset)));
            }

            if *chunk == zeros[..count] {
                continue;
            }
            if let Some((at, what)) = magic::find(chunk) {
                return Content::Remnant { what, offset: offset + at };
            }
            if first_data.is_none() {
                first_data = chunk.iter().position(|&byte| byte != 0).map(|at| offset + at as u64);
            }
        }
    }

    match first_data {
        Some(offset) => Content::Data { offset },
        None => Content::Blank,
    }
}

#[cfg(test)]
mod tests {
    use super::super::places::GIB;
    use super::*;

    #[test]
    fn one_failed_read_anywhere_makes_a_disk_unreadable_even_after_data() {
        let places = places(GIB);
        for bad in places.iter().step_by(40).chain(places.last()) {
            let read = |buffer: &mut [u8], offset: u64| {
                buffer.fill(u8::from(offset == 0));
                if offset == bad.start { Err(std::io::ErrorKind::Other.into()) } else { Ok(()) }
            };
            assert!(matches!(judge(GIB, &places, read), Content::Unreadable(_)));
        }
    }

    #[test]
    fn noise_is_data_and_never_a_signature() {
        let mut rng = fastrand::Rng::with_seed(4);
        let noise = |buffer: &mut [u8], _| {
            rng.fill(buffer);
            Ok(())
        };
        assert!(matches!(judge(GIB, &places(GIB), noise), Content::Data { .. }));
    }
}
