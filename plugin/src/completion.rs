//! Shell completion: through kubectl for `kubectl redisop`, and through a generated script for `kubectl-redisop`.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use clap::ValueEnum;
use clap_complete::Shell;
use clap_complete::engine::{ArgValueCandidates, CompletionCandidate};

use crate::terminal;

/// The first argument that the script `kubectl_complete-redisop` passes to ask the plugin for completions.
pub const REQUEST: &str = "__complete";
const PROGRAM: &str = "kubectl-redisop";
/// The directive that tells kubectl not to offer file names as well.
const NO_FILES: &str = ":4";

#[derive(clap::Args)]
pub struct Args {
    /// kubectl, to print the program kubectl_complete-redisop for your PATH. Or a shell, to print its script for
    /// kubectl-redisop
    #[arg(value_parser = ["kubectl", "bash", "zsh", "fish", "powershell", "elvish"], ignore_case = true)]
    shell: String,
}

/// Prints the completion script for kubectl or for a shell. Always returns true.
pub fn print_script(args: &Args, mut command: clap::Command) -> bool {
    let mut script = vec![];
    match Shell::from_str(&args.shell, true) {
        Ok(shell) => clap_complete::generate(shell, &mut command, PROGRAM, &mut script),
        Err(_) => script.extend(include_bytes!("../kubectl_complete-redisop")),
    }
    // In its bash script, clap_complete spells a hyphenated program name in two ways. Make them match.
    terminal::print(&String::from_utf8_lossy(&script).replace("kubectl__subcmd__redisop", "kubectl__redisop"));
    true
}

/// Returns the completions in kubectl's format. `words` follow `kubectl redisop`, and the last is the one to complete.
pub fn answer(command: clap::Command, words: Vec<OsString>) -> String {
    let flags = place_flags(&words);
    let names = ArgValueCandidates::new(move || instances(&flags));
    let offer_names = |arg: clap::Arg| if arg.get_id() == "name" { arg.add(names.clone()) } else { arg };
    let mut command = command.mut_subcommands(|verb| verb.mut_args(offer_names));
    let line: Vec<OsString> = [PROGRAM.into()].into_iter().chain(words).collect();
    let (last, here) = (line.len() - 1, std::env::current_dir().ok());
    let wants_flag = line[last].to_string_lossy().starts_with('-');
    let candidates = clap_complete::engine::complete(&mut command, line, last, here.as_deref()).unwrap_or_default();
    let values = candidates.iter().map(|candidate| terminal::plain(&candidate.get_value().to_string_lossy()));
    values
        .filter(|value| wants_flag || !value.starts_with('-'))
        .chain([NO_FILES.into()])
        .map(|value| value + "\n")
        .collect()
}

/// Returns the namespace, context and kubeconfig flags typed so far, each with its value.
fn place_flags(words: &[OsString]) -> Vec<OsString> {
    let is_one = |flag: &str| ["-n", "--namespace", "--context", "--kubeconfig"].contains(&flag);
    let apart = words.windows(2).filter(|pair| is_one(&pair[0].to_string_lossy())).flatten();
    let joined =
        words.iter().filter(|word| word.to_string_lossy().split_once('=').is_some_and(|(flag, _)| is_one(flag)));
    apart.chain(joined).cloned().collect()
}

fn instances(flags: &[OsString]) -> Vec<CompletionCandidate> {
    let mut kubectl = Command::new("kubectl");
    kubectl.args([
        "get",
        "redises.redisop.dev,redisclusters.redisop.dev,nfsservers.redisop.dev",
        "--request-timeout=2s",
    ]);
    let listed = kubectl.arg("-o=jsonpath={.items[*].metadata.name}").args(flags).stderr(Stdio::null()).output();
    String::from_utf8_lossy(&listed.map(|output| output.stdout).unwrap_or_default())
        .split_whitespace()
        .map(CompletionCandidate::new)
        .collect()
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn verbs_flags_and_values_are_offered() {
        let offered = |line: &str| super::answer(crate::Cli::command(), line.split(' ').map(Into::into).collect());
        assert_eq!(offered("fa"), "failover\n:4\n");
        assert_eq!(offered("restart cache --dr"), "--dry-run\n:4\n");
        assert_eq!(offered("status -o js"), "json\n:4\n");
    }
}
