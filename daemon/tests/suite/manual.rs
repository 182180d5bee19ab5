//! The commands of the README and the docs.

use crate::common::rowband;
use std::fs;
use std::path::Path;

/// Runs each line that starts with `$ rowband`, page by page, in a fresh folder.
#[test]
fn the_sessions_in_the_manual_work() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let docs = fs::read_dir(root.join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|path| path.extension().is_some_and(|extension| extension == "md"));
    let mut count = 0;
    for page in pages.chain([root.join("README.md")]) {
        let (text, folder) = (fs::read_to_string(&page).unwrap(), tempfile::tempdir().unwrap());
        for line in text.lines().filter_map(|line| line.strip_prefix("$ rowband ")) {
            let output = rowband(folder.path()).args(line.split(' ')).output().unwrap();
            assert!(output.status.success(), "{}: {line}: {output:?}", page.display());
            count += 1;
        }
    }
    assert!(count > 0);
}
