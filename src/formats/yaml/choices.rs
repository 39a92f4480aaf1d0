//! Enums that are read, shown and stored as words. New ones derive this from `strum` instead.

/// One of a fixed set of words.
pub trait Choice: Copy + 'static {
    const ALL: &'static [Self];

    fn name(self) -> &'static str;

    fn choose(text: &str) -> Result<Self, String> {
        let found = Self::ALL.iter().find(|choice| choice.name().eq_ignore_ascii_case(text));
        let names = || crate::text::joined(Self::ALL.iter().map(|choice| choice.name()), ", ");
        found.copied().ok_or_else(|| format!("expected one of {}", names()))
    }
}

/// Declares an enum that is read, shown and stored as the given words.
macro_rules! choices {
    ($(#[$doc:meta])* $name:ident { $($variant:ident = $word:literal),+ $(,)? }) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
        pub enum $name {
            $(#[serde(rename = $word)] $variant),+
        }

        impl $crate::formats::yaml::Choice for $name {
            const ALL: &'static [Self] = &[$(Self::$variant),+];

            fn name(self) -> &'static str {
                match self {
                    $(Self::$variant => $word),+
                }
            }
        }

        impl std::str::FromStr for $name {
            type Err = String;

            fn from_str(text: &str) -> Result<Self, String> {
                $crate::formats::yaml::Choice::choose(text)
            }
        }

        impl std::fmt::Display for $name {
            fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                f.write_str($crate::formats::yaml::Choice::name(*self))
            }
        }
    };
}
pub(crate) use choices;

/// For the tests that still list the policies through `Choice`.
#[cfg(test)]
impl Choice for crate::config::FormatPolicy {
    const ALL: &'static [Self] = <Self as strum::VariantArray>::VARIANTS;

    fn name(self) -> &'static str {
        <Self as strum::VariantNames>::VARIANTS[self as usize]
    }
}
