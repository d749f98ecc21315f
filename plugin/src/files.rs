//! Reads manifests from files, directories and standard input.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use walkdir::{DirEntry, WalkDir};

use crate::documents::{self, Document, Source, Unreadable};

const LARGEST: u64 = 16 << 20;
const EXTENSIONS: [&str; 3] = ["yaml", "yml", "json"];

/// Returns true for `-`, which stands for standard input.
pub fn is_stdin(path: &Path) -> bool {
    path == Path::new("-")
}

/// Returns the documents at these paths, and an error for each unreadable file. One bad file does not stop the rest.
pub fn read(paths: &[PathBuf]) -> (Vec<Document>, Vec<Unreadable>) {
    let (mut documents, mut errors) = (vec![], vec![]);
    for file in paths.iter().flat_map(|path| files_at(path)) {
        match file.and_then(|file| documents::parse(source(&file)?)) {
            Ok(found) => documents.extend(found),
            Err(error) => errors.push(error),
        }
    }
    (documents, errors)
}

/// Like [`read`], but fails if any file is unreadable.
pub fn read_all(paths: &[PathBuf]) -> anyhow::Result<Vec<Document>> {
    let (documents, errors) = read(paths);
    errors.into_iter().next().map_or(Ok(documents), |error| Err(error.into()))
}

fn files_at(path: &Path) -> Vec<Result<PathBuf, Unreadable>> {
    if is_stdin(path) || !path.is_dir() {
        return vec![Ok(path.to_owned())];
    }
    let is_shown = |entry: &DirEntry| entry.depth() == 0 || !entry.file_name().to_string_lossy().starts_with('.');
    let is_manifest = |entry: &DirEntry| {
        let extension = entry.path().extension().unwrap_or_default();
        entry.file_type().is_file() && EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
    };
    let entries = WalkDir::new(path).follow_links(true).sort_by_file_name().into_iter().filter_entry(is_shown);
    let entries = entries.filter(|entry| entry.as_ref().map_or(true, is_manifest));
    let unreadable =
        |error: walkdir::Error| Unreadable::whole(&error.path().unwrap_or(path).display().to_string(), &error);
    entries.map(|entry| entry.map(DirEntry::into_path).map_err(unreadable)).collect()
}

fn source(path: &Path) -> Result<Source, Unreadable> {
    let name = if is_stdin(path) { "<stdin>".to_owned() } else { path.display().to_string() };
    let failed = |error: std::io::Error| Unreadable::whole(&name, error);
    let input: Box<dyn Read> =
        if is_stdin(path) { Box::new(std::io::stdin()) } else { Box::new(File::open(path).map_err(failed)?) };
    let mut bytes = vec![];
    let decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(input);
    decoder.take(LARGEST + 1).read_to_end(&mut bytes).map_err(failed)?;
    if bytes.len() as u64 > LARGEST {
        return Err(Unreadable::whole(&name, format_args!("it has more than {} MiB; split it", LARGEST >> 20)));
    }
    let text = String::from_utf8(bytes).ok().filter(|text| !text.contains('\0'));
    let text = text.ok_or_else(|| {
        Unreadable::whole(&name, "its encoding is neither UTF-8 nor UTF-16 with a byte-order mark; save it as UTF-8")
    })?;
    // Files joined with `cat` each keep their byte-order mark, so remove those too.
    Ok(Source::new(name, text.replace("\n\u{feff}", "\n")))
}
