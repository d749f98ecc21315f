//! `kubectl redisop`, the kubectl plugin that inspects and operates redisop's resources. It needs no network access
//! except to the API server.
//!
//! Start at [`Verb`], which lists the subcommands, and at [`run`], which hands each one to its module. [`kubernetes`]
//! holds the connection to the API server, [`agents`] fetches the reports of the pods' agents, and [`operation`] asks
//! the controller for a failover, restart or backup.

mod agents;
mod audit;
mod backup;
mod check;
mod cli;
mod completion;
mod defaults;
mod doctor;
mod documents;
mod externals;
mod failover;
mod files;
mod fleet;
mod history;
mod import;
mod install;
mod kubernetes;
mod logs;
#[cfg(test)]
mod manual;
mod migrate;
mod operation;
mod policies;
mod promote;
mod report;
mod restart;
mod status;
mod switchover;
mod terminal;
mod top;
mod version;

use std::process::ExitCode;

use clap::{CommandFactory, Parser, Subcommand, ValueEnum};

use crate::kubernetes::{ConnectionFlags, Kubernetes};

/// Shows and operates the resources of redisop.
///
/// Exit status: 0 = fine, 1 = refused, failed or unhealthy, 2 = could not run.
#[derive(Parser)]
#[command(name = "kubectl-redisop", bin_name = "kubectl redisop", version)]
struct Cli {
    #[command(flatten)]
    connection: ConnectionFlags,
    /// The output format. sarif, github and junit are only for check
    #[arg(short, long, global = true, value_enum, ignore_case = true)]
    output: Option<Format>,
    #[command(subcommand)]
    verb: Verb,
}

#[derive(Subcommand)]
enum Verb {
    /// Shows the live topology, and each problem with its next step
    Status(status::Args),
    /// Lists each change of master, with its cause, its pause and whether writes may have been lost
    History(history::Args),
    /// Shows load, memory, clients and the slowest commands, live on a terminal
    Top(top::Args),
    /// Tells what is wrong or fragile and how to fix it, or whether a node is safe to drain
    Doctor(doctor::Args),
    /// Hands the master's role to a replica, losing no acknowledged write
    Failover(failover::Args),
    /// Makes the standby in another Kubernetes cluster the primary, losing no acknowledged write
    Switchover(switchover::Args),
    /// Makes this site the primary while the other is gone, and says what may be lost
    Promote(promote::Args),
    /// Replaces the pods, losing no acknowledged write
    Restart(restart::Args),
    /// Copies the data to the store that the resource names, or to a local directory
    Backup(backup::Args),
    /// Sends a backup in a local directory to a new instance
    Restore(backup::local::RestoreArgs),
    /// Moves in from a running master, losing no acknowledged write
    Migrate(migrate::Args),
    /// Gives the verdict of admission on files, without a cluster
    Check(check::Args),
    /// Lists what in the cluster breaks the policies or a proposed one, and the exceptions that expire soon
    Audit(audit::Args),
    /// Prints our resources for those of another operator, or for the values of Bitnami's chart
    Import(import::Args),
    /// Works on the fields that admission has filled in
    #[command(subcommand)]
    Defaults(defaults::Verb),
    /// Opens a prompt on the master, or runs one command there
    Cli(cli::Args),
    /// Shows the logs of all of an instance's pods, merged
    Logs(logs::Args),
    /// Writes an archive for support, without secrets
    Report(report::Args),
    /// Installs or upgrades the operator
    Install(install::Args),
    /// Removes the operator, and leaves its definitions and every database
    Uninstall,
    /// Shows the releases of the plugin and of the operator
    Version(version::Args),
    /// Prints a script for shell completion
    Completion(completion::Args),
}

#[derive(Clone, Copy, PartialEq, Eq, ValueEnum)]
enum Format {
    Json,
    Yaml,
    Wide,
    Sarif,
    Github,
    Junit,
}

impl Format {
    /// Serializes the value as JSON or YAML. Returns `None` if the format calls for human-readable text.
    fn document(format: Option<Self>, value: &impl serde::Serialize) -> anyhow::Result<Option<String>> {
        Ok(match format {
            Some(Self::Json) => Some(serde_json::to_string_pretty(value)? + "\n"),
            Some(Self::Yaml) => Some(serde_saphyr::to_string(&serde_json::to_value(value)?)?),
            _ => None,
        })
    }

    /// As [`Self::document`], with one object if the user has named the resource, and otherwise a list.
    fn one_or_list(
        format: Option<Self>,
        items: &[impl serde::Serialize],
        is_named: bool,
    ) -> anyhow::Result<Option<String>> {
        match items {
            [one] if is_named => Self::document(format, one),
            all => Self::document(format, &all),
        }
    }
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    if std::env::args_os().nth(1).is_some_and(|first| first == completion::REQUEST) {
        terminal::print(&completion::answer(Cli::command(), std::env::args_os().skip(2).collect()));
        return ExitCode::SUCCESS;
    }
    match run(Cli::parse()).await {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::from(1),
        Err(error) => {
            eprintln!("error: {}", terminal::plain(&format!("{error:#}")));
            ExitCode::from(2)
        }
    }
}

/// Runs the subcommand. `Ok(true)`, `Ok(false)` and `Err` become the exit statuses 0, 1 and 2.
async fn run(cli: Cli) -> anyhow::Result<bool> {
    let Cli { connection, output, verb } = cli;
    let is_for_ci = matches!(output, Some(Format::Sarif | Format::Github | Format::Junit));
    anyhow::ensure!(!is_for_ci || matches!(verb, Verb::Check(_)), "only check has this output format; use -o json");
    match verb {
        Verb::Check(args) => check::run(&args, connection.namespace.as_deref(), output),
        Verb::Audit(args) => {
            let namespace = connection.namespace.clone();
            audit::run(&Kubernetes::connect(connection).await?, &args, namespace.as_deref(), output).await
        }
        Verb::Import(args) => import::run(&args, connection, output).await,
        Verb::Status(args) => status::run(&Kubernetes::connect(connection).await?, &args, output).await,
        Verb::History(args) => history::run(&Kubernetes::connect(connection).await?, &args, output).await,
        Verb::Top(args) => top::run(&Kubernetes::connect(connection).await?, &args, output).await,
        Verb::Doctor(args) => {
            let has_namespace = connection.namespace.is_some();
            doctor::run(&Kubernetes::connect(connection).await?, &args, has_namespace, output).await
        }
        Verb::Failover(args) => failover::run(&Kubernetes::connect(connection).await?, &args, output).await,
        Verb::Switchover(args) => switchover::run(&args, &connection, output).await,
        Verb::Promote(args) => promote::run(&Kubernetes::connect(connection).await?, &args, output).await,
        Verb::Restart(args) => restart::run(&Kubernetes::connect(connection).await?, &args, output).await,
        Verb::Defaults(defaults::Verb::Refresh(args)) => {
            defaults::refresh(&Kubernetes::connect(connection).await?, &args, output).await
        }
        Verb::Cli(args) => cli::run(&Kubernetes::connect(connection).await?, &args).await,
        Verb::Backup(args) => backup::run(&Kubernetes::connect(connection).await?, &args, output).await,
        Verb::Restore(args) => backup::local::restore(&Kubernetes::connect(connection).await?, &args).await,
        Verb::Migrate(args) => migrate::run(&Kubernetes::connect(connection).await?, &args).await,
        Verb::Logs(args) => logs::run(&Kubernetes::connect(connection).await?, &args).await,
        Verb::Report(args) => report::run(&Kubernetes::connect(connection).await?, &args).await,
        Verb::Install(_) | Verb::Uninstall if connection.namespace.is_some() => {
            anyhow::bail!("--namespace does not apply here; --operator-namespace says where the operator runs")
        }
        Verb::Install(args) if args.dry_run => install::print(&args, &connection.operator_namespace),
        Verb::Install(args) => install::install(&Kubernetes::connect(connection).await?, &args).await,
        Verb::Uninstall => install::uninstall(&Kubernetes::connect(connection).await?).await,
        Verb::Version(args) if args.client => version::Versions::OWN.print(output),
        Verb::Version(_) => match async { version::look(&Kubernetes::connect(connection).await?).await }.await {
            Ok(versions) => versions.print(output),
            Err(error) => version::Versions::OWN.print(output).and(Err(error)),
        },
        Verb::Completion(args) => Ok(completion::print_script(&args, Cli::command())),
    }
}
