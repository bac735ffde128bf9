//! Config fragments: ours, the user's, and whether Kconfig did as they asked.

use std::collections::HashSet;
use std::fmt;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use include_dir::{Dir, include_dir};
use walkdir::{DirEntry, WalkDir};

use crate::target::Target;

static FRAGMENTS: Dir = include_dir!("$CARGO_MANIFEST_DIR/configs");

/// A whole distribution config is a quarter of this.
const MAX_BYTES: u64 = 1 << 20;

/// A set of options on top of a target's config.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Flavor {
    /// What distributions turn on against attacks.
    Hardened,
    /// The kernel's run-time checkers.
    Debug,
    /// Debian's own config without its drivers, in place of `tinyconfig`.
    Debian,
    /// Built with clang and lld, as by `make LLVM=1`.
    Llvm,
}

impl Flavor {
    /// Its name, which is also its folder in `configs/`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Hardened => "hardened",
            Self::Debug => "debug",
            Self::Debian => "debian",
            Self::Llvm => "llvm",
        }
    }
}

/// Values for options, without their `CONFIG_`, in order. An option that is not set has `n`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Config(Vec<(String, String)>);

impl Config {
    /// Our options for a target, for every kernel version.
    pub fn of(target: &Target, flavor: Option<Flavor>) -> Result<Self> {
        let mut config = Self::default();
        for folder in [""].into_iter().chain(flavor.map(Flavor::name)) {
            for name in ["common"].iter().chain(target.kbuild.fragments) {
                if let Some(file) =
                    FRAGMENTS.get_file(Path::new(folder).join(format!("{name}.config")))
                {
                    config.extend(&Self::parse(&String::from_utf8_lossy(file.contents()))?);
                }
            }
        }
        Ok(config)
    }

    /// Those of its options that the kernel at `root` has for the architecture in the folder
    /// `arch`.
    pub fn known_to(&self, root: &Path, arch: &str) -> Result<Self> {
        let is_read = |entry: &DirEntry| {
            let is_foreign = entry.path().parent() == Some(&root.join("arch"))
                && entry.file_type().is_dir()
                && entry.file_name() != arch;
            !is_foreign
                && (entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.'))
        };
        let (mut defined, mut offered, mut needs) = (HashSet::new(), HashSet::new(), Vec::new());
        for entry in WalkDir::new(root).into_iter().filter_entry(is_read) {
            let entry = entry?;
            if entry.file_type().is_file()
                && entry.file_name().to_string_lossy().starts_with("Kconfig")
            {
                let text = String::from_utf8_lossy(&fs_err::read(entry.path())?).into_owned();
                let mut name = "";
                for line in text.lines() {
                    match line.split_whitespace().collect::<Vec<_>>()[..] {
                        ["config" | "menuconfig", new, ..] => {
                            name = new;
                            defined.insert(new.to_owned());
                        }
                        // The first kind is only read from old configs.
                        ["transitional"] | ["depends", "on", "BROKEN"] => _ = defined.remove(name),
                        ["depends", "on", feature] if feature.starts_with("ARCH_HAS_") => {
                            needs.push((name.to_owned(), feature.to_owned()));
                        }
                        ["select", feature, ..] => _ = offered.insert(feature.to_owned()),
                        ["def_bool" | "default", ..] => _ = offered.insert(name.to_owned()),
                        _ => {}
                    }
                }
            }
        }
        for (name, _) in needs.iter().filter(|(_, feature)| !offered.contains(feature)) {
            defined.remove(name);
        }
        Ok(Self(self.0.iter().filter(|(name, _)| defined.contains(name)).cloned().collect()))
    }

    /// The options' names.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(|(name, _)| &name[..])
    }

    /// Reads a fragment or a whole `.config`.
    pub fn read(path: &Path) -> Result<Self> {
        let read = || {
            let mut bytes = Vec::new();
            std::fs::File::open(path)?.take(MAX_BYTES + 1).read_to_end(&mut bytes)?;
            ensure!(bytes.len() as u64 <= MAX_BYTES, "it is over the limit of 1 MiB");
            Self::parse(&String::from_utf8_lossy(&bytes))
        };
        read().with_context(|| format!("cannot use {} as a config fragment", path.display()))
    }

    /// Reads lines of `CONFIG_NAME=value` and `# CONFIG_NAME is not set`, however they are spaced.
    pub fn parse(text: &str) -> Result<Self> {
        let mut config = Self::default();
        let text = text.trim_start_matches('\u{feff}').replace("\r\n", "\n");
        for (index, line) in text.split(['\n', '\r']).enumerate() {
            let line = line.trim();
            if let Some(comment) = line.strip_prefix('#') {
                if let [name, rest @ ..] = &comment.split_whitespace().collect::<Vec<_>>()[..]
                    && rest.join(" ").to_lowercase().starts_with("is not set")
                    && let Some(name) = symbol(name)
                {
                    config.set(&name, "n");
                }
            } else if let Some((name, text)) = line.split_once('=')
                && let (Some(name), Some(value)) = (symbol(name.trim()), value(text.trim()))
            {
                config.set(&name, &value);
            } else if !line.is_empty() {
                bail!(
                    "line {} is {:?}: write CONFIG_NAME=value or `# CONFIG_NAME is not set`, in UTF-8",
                    index + 1,
                    line.chars().take(60).collect::<String>()
                );
            }
        }
        Ok(config)
    }

    /// Gives an option a value, in place of any that it had.
    pub fn set(&mut self, name: &str, value: &str) {
        self.0.retain(|(other, _)| other != name);
        self.0.push((name.to_owned(), value.to_owned()));
    }

    /// Takes on all of `other`'s values.
    pub fn extend(&mut self, other: &Self) {
        other.0.iter().for_each(|(name, value)| self.set(name, value));
    }

    /// Turns off each of the `unwanted` options that is built in or a module.
    pub(crate) fn turn_off(&mut self, unwanted: impl Fn(&str) -> bool) {
        for (name, value) in &mut self.0 {
            if matches!(value.as_str(), "y" | "m") && unwanted(name) {
                "n".clone_into(value);
            }
        }
    }

    /// An option's value.
    pub fn get(&self, name: &str) -> &str {
        self.0.iter().find(|(other, _)| other == name).map_or("n", |(_, value)| value)
    }

    /// Fails unless `actual` has every value of ours. Kconfig drops what it cannot give in silence.
    pub(crate) fn check_taken(&self, actual: &Self) -> Result<()> {
        let missed: Vec<_> = (self.0.iter())
            .filter(|(name, value)| !same(actual.get(name), value))
            .map(|(name, value)| format!("\n  CONFIG_{name}={value} became {}", actual.get(name)))
            .collect();
        ensure!(
            missed.is_empty(),
            "these options did not take:{}\nCheck their spelling, what they depend on and what selects them",
            missed.concat()
        );
        Ok(())
    }
}

impl fmt::Display for Config {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|(name, value)| match value.as_str() {
            "n" => writeln!(f, "# CONFIG_{name} is not set"),
            _ => writeln!(f, "CONFIG_{name}={value}"),
        })
    }
}

fn same(a: &str, b: &str) -> bool {
    if a.starts_with('"') { a == b } else { a.eq_ignore_ascii_case(b) }
}

/// An option's name in upper case, but for the few real ones with a small letter, as in `MT76x0U`.
fn symbol(word: &str) -> Option<String> {
    let (prefix, name) = word.split_at_checked("CONFIG_".len())?;
    let valid = prefix.eq_ignore_ascii_case("CONFIG_")
        && !name.is_empty()
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    let count = |test: fn(&u8) -> bool| name.bytes().filter(test).count();
    let as_typed =
        prefix == "CONFIG_" && count(u8::is_ascii_uppercase) > count(u8::is_ascii_lowercase);
    valid.then(|| if as_typed { name.to_owned() } else { name.to_uppercase() })
}

/// A value without the comment that may follow it.
fn value(text: &str) -> Option<String> {
    if let Some(string) = text.strip_prefix('"') {
        let mut escaped = false;
        let end = string.find(|c| {
            let closes = c == '"' && !escaped;
            escaped = c == '\\' && !escaped;
            closes
        })?;
        return Some(text[..end + 2].to_owned());
    }
    let word = text.split('#').next()?.trim();
    let valid = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || c == '-');
    valid.then(|| if word.len() == 1 { word.to_lowercase() } else { word.to_owned() })
}

#[cfg(test)]
mod tests {
    use super::*;

    const CLEAN: &str =
        "CONFIG_NET=y\n# CONFIG_SMP is not set\nCONFIG_CMDLINE=\"a \\\"#B\"\nCONFIG_MT76x0U=m\n";

    #[test]
    fn a_fragment_as_people_type_it_equals_the_clean_one() {
        let typed = "\u{feff}\r\n  config_net = Y  # why\r\n\r\n# a comment\r#config_smp  IS not set\r\n\
                     Config_Cmdline=\"a \\\"#B\" # \"c\"\r\n\tCONFIG_MT76x0U=M";
        assert_eq!(Config::parse(typed).unwrap().to_string(), CLEAN);
    }

    #[test]
    fn a_bad_line_is_named() {
        for bad in
            ["NET=y", "CONFIG_NET", "CONFIG_NET=", "CONFIG_A B=y", "CONFIG_S=\"open", "CONFIé_A=y"]
        {
            let error = Config::parse(&format!("CONFIG_OK=y\n{bad}\n")).unwrap_err().to_string();
            assert!(error.starts_with("line 2 is"), "{bad}: {error}");
        }
    }

    #[test]
    fn an_endless_file_is_refused() {
        let error = Config::read(Path::new("/dev/zero")).unwrap_err();
        assert!(format!("{error:#}").contains("1 MiB"));
    }

    #[test]
    fn an_option_is_unknown_where_the_architecture_lacks_its_feature() {
        let root = tempfile::tempdir().unwrap();
        for (folder, text) in [
            ("lib", "config ARCH_HAS_X\n\tbool\nconfig X\n\tdepends on ARCH_HAS_X\n\tdefault y\n"),
            ("arch/selects", "config A\n\tselect ARCH_HAS_X if MMU\n"),
            ("arch/defines", "config ARCH_HAS_X\n\tdef_bool y\n"),
            ("arch/lacks", "config A\n\tselect ARCH_HAS_Y\n"),
        ] {
            fs_err::create_dir_all(root.path().join(folder)).unwrap();
            fs_err::write(root.path().join(folder).join("Kconfig"), text).unwrap();
        }
        let wanted = Config::parse("CONFIG_X=y").unwrap();
        let is_known = |arch| wanted.known_to(root.path(), arch).unwrap() == wanted;
        assert_eq!(["selects", "defines", "lacks"].map(is_known), [true, true, false]);
    }

    #[test]
    fn options_that_did_not_take_are_listed() {
        let wanted = Config::parse("CONFIG_A=y\nCONFIG_B=n\nCONFIG_C=y\nCONFIG_D=n").unwrap();
        let error =
            wanted.check_taken(&Config::parse("CONFIG_A=y\nCONFIG_B=y").unwrap()).unwrap_err();
        let listed: Vec<_> = error.to_string().lines().skip(1).map(str::to_owned).collect();
        assert_eq!(listed[..2], ["  CONFIG_B=n became y", "  CONFIG_C=y became n"]);
        assert_eq!(listed.len(), 3);
    }
}
