//! The modules that the image's entrypoint would load. The agent starts the server without that entrypoint.

use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

/// The official Redis image loads each executable library in this directory.
const REDIS_DIR: &str = "usr/local/lib/redis/modules";
/// `valkey-bundle` loads each library in this one.
const VALKEY_DIR: &str = "usr/lib/valkey";
/// Redis Stack loads its modules by name, since the directory also has a library that is no module.
const STACK_DIR: &str = "opt/redis-stack/lib";
/// In the entrypoint's order. RedisGears is left out, since it needs arguments.
const STACK_MODULES: [&str; 5] =
    ["rediscompat.so", "redisearch.so", "redistimeseries.so", "rejson.so", "redisbloom.so"];

/// Returns the paths of the modules, in the order in which to load them.
pub fn bundled() -> Vec<PathBuf> {
    modules_under(Path::new("/"))
}

fn modules_under(root: &Path) -> Vec<PathBuf> {
    let is_executable = |path: &PathBuf| path.metadata().is_ok_and(|file| file.permissions().mode() & 0o111 != 0);
    let of_redis = libraries_in(&root.join(REDIS_DIR)).into_iter().filter(is_executable);
    let of_stack = STACK_MODULES.map(|name| root.join(STACK_DIR).join(name));
    let all = of_redis.chain(libraries_in(&root.join(VALKEY_DIR))).chain(of_stack);
    all.filter(|path| path.metadata().is_ok_and(|file| file.is_file() && file.len() > 0)).collect()
}

fn libraries_in(directory: &Path) -> Vec<PathBuf> {
    let paths = std::fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path());
    let mut libraries: Vec<PathBuf> = paths.filter(|path| path.extension().is_some_and(|end| end == "so")).collect();
    libraries.sort();
    libraries
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn finds_the_modules_that_each_images_entrypoint_loads() {
        let found = |directory: &str, files: &[(&str, u32)]| {
            let root = tempfile::tempdir().unwrap();
            std::fs::create_dir_all(root.path().join(directory)).unwrap();
            for (name, mode) in files {
                let file = root.path().join(directory).join(name);
                std::fs::write(&file, "ELF").unwrap();
                std::fs::set_permissions(file, PermissionsExt::from_mode(*mode)).unwrap();
            }
            let name = |module: PathBuf| module.file_name().unwrap().to_string_lossy().into_owned();
            Vec::from_iter(modules_under(root.path()).into_iter().map(name))
        };
        let files = [("b.so", 0o755), ("a.so", 0o644), ("notes", 0o755)];
        assert_eq!(found("usr/local/lib/redis/modules", &files), ["b.so"]);
        assert_eq!(found("usr/lib/valkey", &files), ["a.so", "b.so"]);
        let stack = [("rejson.so", 0o755), ("redisearch.so", 0o755), ("libredisgears_v8_plugin.so", 0o755)];
        assert_eq!(found("opt/redis-stack/lib", &stack), ["redisearch.so", "rejson.so"]);
    }
}
