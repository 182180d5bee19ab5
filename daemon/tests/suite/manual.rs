//! The commands of the README and the docs.

use crate::common::rowband;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let pages = pages.chain([root().join("README.md")]);
    pages.map(|path| (path.clone(), fs::read_to_string(path).unwrap())).collect()
}

/// A shell that runs `line` in `folder`, with the binary on its path.
fn shell(folder: &Path, line: &str) -> Command {
    let binary = rowband(folder);
    let mut shell = Command::new("sh");
    for (name, value) in binary.get_envs() {
        shell.env(name, value.unwrap_or_default());
    }
    let beside = Path::new(binary.get_program()).parent().unwrap().display();
    shell.env("PATH", format!("{beside}:{}", env::var("PATH").unwrap()));
    shell.current_dir(folder).args(["-ec", line]);
    shell
}

/// Runs each line that starts with `$`, page by page, in a fresh folder.
#[test]
fn the_sessions_in_the_manual_work() {
    let mut count = 0;
    for (page, text) in pages() {
        let folder = tempfile::tempdir().unwrap();
        for name in ["configs", "docs"] {
            std::os::unix::fs::symlink(root().join(name), folder.path().join(name)).unwrap();
        }
        for line in text.lines().filter_map(|line| line.strip_prefix("$ ")) {
            let mut command = shell(folder.path(), line);
            let output = command.env("XDG_CACHE_HOME", folder.path()).output().unwrap();
            assert!(output.status.success(), "{}: {line}: {output:?}", page.display());
            count += 1;
        }
    }
    assert!(count > 0);
}

/// This reaches the commands that need a GPU or minutes, and the flags that tables and text name.
#[test]
fn every_flag_in_the_manual_exists() {
    let folder = tempfile::tempdir().unwrap();
    let script = rowband(folder.path()).args(["completions", "bash"]).output().unwrap().stdout;
    let script = String::from_utf8(script).unwrap();
    let flags = |text: &str| -> Vec<String> {
        let words = text.split(|letter: char| !letter.is_ascii_alphanumeric() && letter != '-');
        let is_flag = |word: &&str| word.starts_with("--") && word.contains(char::is_alphabetic);
        words.filter(is_flag).map(String::from).collect()
    };
    let known = flags(&script);
    let others = ["cargo", "pkg-config", "pip", "python", "sudo", "dask", "SBATCH", "nvidia"];
    for (page, text) in pages() {
        let ours = text.lines().filter(|line| !others.iter().any(|other| line.contains(other)));
        for flag in ours.flat_map(flags) {
            assert!(known.contains(&flag), "{}: {flag}", page.display());
        }
    }
}
