//! Works out which variables an openrc file would leave in an empty environment, without running it.
//!
//! An openrc file is a shell script. `shell` splits it into commands, `script` follows its blocks and conditions, and
//! `variables` keeps what its commands assign. A value that only a shell could know is marked as such, so that it is
//! an error only if the login needs it. A line that cannot be followed at all is always an error.
//!
//! The file holds secrets, so no message quotes it.

mod script;
mod variables;

pub use variables::{Variable, is_known_to_a_shell};

use super::shell::Fault;
use crate::text::size;
use anyhow::{Result, bail};
use std::collections::BTreeMap;

/// The most bytes in one value. It is far above Keystone's limit for a password, and the kernel's for a path.
pub const LONGEST_VALUE: usize = 8 << 10;

/// What is said of a value that is over `LONGEST_VALUE`.
pub const TOO_LONG: &str = "is longer than 8 KiB";

const LONGEST_FILE: usize = 64 << 10;

/// The way out for a file, or a value, that only a shell can work out.
pub const LET_A_SHELL_READ_IT: &str = "or source the file in a shell, and then run `novanode cloud-config --from-env`";

/// What is said of a line that cannot be followed.
const NOT_UNDERSTOOD: &str = "novanode reads this file without running it, and cannot follow this line\n\
    write each setting as export OS_NAME='value', with the quotes and with no space around the =";

/// Whether a command would run. Inside nested blocks, the greatest counts.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Runs {
    Surely,
    Perhaps,
    Never,
}

/// The variables that are set at the end of the file, by name. `file` is its name for messages.
pub fn parse(file: &str, text: &str) -> Result<BTreeMap<String, Variable>> {
    if text.len() > LONGEST_FILE {
        bail!("{file} is larger than {}, which no openrc file is", size(LONGEST_FILE as u64));
    }

    // A lone carriage return ends a line only in a file that has no other kind of line break.
    let text = if text.contains('\n') { text.replace("\r\n", "\n") } else { text.replace('\r', "\n") };

    match script::follow(&text) {
        Ok(variables) => Ok(variables.into_map()),
        Err(Fault { line, why }) => bail!("{file}:{line}: {why}\n{LET_A_SHELL_READ_IT}"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_text_makes_it_panic() {
        let pieces: Vec<&str> =
            "export ,OS_A,=,$,${,:-,},{ ,$(,(,),\",',`,\\,\n,\r,;,&,|,<,>,#, ,~,雲,\0,if ,[ -z ,\"$OS_A\" ],\
            then ,else ,fi,for ,do ,done,case ,esac,unset ,read ,exit,OS_A=x\n,OS_A=$OS_A$OS_A\n"
                .split(',')
                .collect();
        let mut rng = fastrand::Rng::with_seed(4);
        let mut accepted = 0;

        for _ in 0..30_000 {
            let text: String = (0..rng.usize(1..14)).map(|_| pieces[rng.usize(..pieces.len())]).collect();
            match parse("f", &text) {
                Ok(_) => accepted += 1,
                Err(error) => {
                    assert!(error.to_string().starts_with("f:") && !error.to_string().contains('雲'), "{text:?}")
                }
            }
        }

        assert!(accepted > 1000, "only {accepted} texts got past the scanner");
    }

    #[test]
    fn growth_and_depth_are_limited() {
        let error = |text: &str| match parse("f", text) {
            Ok(variables) => variables["OS_A"].value.clone().unwrap_err().to_string(),
            Err(error) => error.to_string(),
        };

        assert!(error(&format!("OS_A=x\n{}", "OS_A=$OS_A$OS_A\n".repeat(100))).contains("longer than 8 KiB"));
        assert!(error(&"${A:-".repeat(10_000)).contains("nested too deeply"));
        assert!(error(&"$(".repeat(10_000)).contains("nested too deeply"));
        assert!(error(&"#".repeat(LONGEST_FILE + 1)).contains("larger than 64 KiB"));
    }
}
