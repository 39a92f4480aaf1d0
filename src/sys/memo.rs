//! Saves parsing the same bytes twice.
//!
//! A run looks at the config and the mount table anew for each volume, and both grow with the number of volumes. The
//! file is still read each time, so what a memo gives is never out of date.

use std::sync::{Arc, Mutex, PoisonError};

/// The bytes that were parsed last, and what was made of them.
pub struct Memo<T>(Mutex<Option<(Vec<u8>, Arc<T>)>>);

impl<T> Memo<T> {
    pub const fn new() -> Self {
        Self(Mutex::new(None))
    }

    /// What `parse` makes of these bytes. It has to depend on them alone.
    pub fn of<E>(&self, bytes: Vec<u8>, parse: impl FnOnce(&[u8]) -> Result<T, E>) -> Result<Arc<T>, E> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((same_bytes, value)) = &*last
            && *same_bytes == bytes
        {
            return Ok(Arc::clone(value));
        }

        let value = Arc::new(parse(&bytes)?);
        *last = Some((bytes, Arc::clone(&value)));
        Ok(value)
    }
}

#[cfg(test)]
mod tests {
    use super::Memo;

    #[test]
    fn only_new_bytes_are_parsed_and_a_failure_is_not_kept() {
        let memo = Memo::new();
        let parse = |text: &str, result: Result<u32, ()>| memo.of(text.into(), |_| result).map(|value| *value);

        assert_eq!(parse("a", Ok(1)), Ok(1));
        assert_eq!(parse("a", Ok(2)), Ok(1));
        assert_eq!(parse("b", Err(())), Err(()));
        assert_eq!(parse("b", Ok(3)), Ok(3));
    }
}
