//! The `tailrace` command: reads a pipeline file and wires sources, transforms and sinks into stages.

mod allocator;
mod as_of;
mod commands;
mod console;
mod onlooker;
mod pipeline;
mod preflight;
mod presence;
mod requests;
mod schedule;
mod spec;

use std::path::PathBuf;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use signal_hook::consts::{SIGINT, SIGTERM};
use tailrace_core::{Next, Result, Signal};

use crate::commands::query::Format;
use crate::pipeline::Pipeline;
use crate::spec::StageName;

/// Keeps an analytical copy of a database equal to transform(source), always at a source commit.
#[derive(Parser)]
#[command(name = "tailrace", version)]
struct Arguments {
    #[command(subcommand)]
    command: Command,
    /// Log more: -v for each commit and Kafka's own messages, -vv for the target's SQL too
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    verbose: u8,
}

#[derive(Subcommand)]
enum Command {
    /// Write a pipeline file for a database
    Init {
        /// Such as postgres://user:password@host/database
        url: String,
        /// The pipeline's name [default: the database's]
        #[arg(long)]
        name: Option<String>,
        /// The file to write [default: NAME.toml]
        #[arg(short, long)]
        output: Option<PathBuf>,
    },
    /// Report every unmet prerequisite; exit with 1 if there is a problem
    Check {
        file: PathBuf,
        /// Give tables a replica identity where they lack one, and create missing topics
        #[arg(long)]
        fix: bool,
    },
    /// Run the pipeline until it is interrupted
    Run {
        file: PathBuf,
        /// Bring the target up to the source as of now, and exit
        #[arg(long)]
        once: bool,
        /// Run only this stage of a pipeline that uses Kafka
        #[arg(long)]
        stage: Option<StageName>,
    },
    /// Query the target, also while the pipeline runs
    Query {
        file: PathBuf,
        sql: String,
        #[arg(long, default_value = "table")]
        format: Format,
        /// Read each history table as the source had it then: ISO 8601, in UTC unless it has a zone
        #[arg(long, value_name = "TIME", value_parser = as_of::parse_time)]
        as_of: Option<i64>,
    },
    /// Prove that the target equals transform(source); exit with 1 if it does not
    Verify {
        file: PathBuf,
        /// As schema.table, with * and ?; may be repeated [default: all]
        #[arg(long)]
        table: Vec<String>,
        /// Copy the tables that differ again, and verify them once more
        #[arg(long)]
        repair: bool,
        /// For a source of type "kafka": the file of the pipeline that writes the topics
        #[arg(long, value_name = "FILE")]
        capture: Option<PathBuf>,
    },
    /// Copy tables again and swap them in, whether or not the pipeline is running
    Refresh {
        file: PathBuf,
        /// As schema.table, with * and ?; may be repeated [default: all]
        #[arg(long)]
        table: Vec<String>,
    },
    /// List, retry or discard the rows that a plugin or the target has rejected
    #[command(subcommand)]
    Quarantine(commands::quarantine::Command),
    /// Remove the pipeline's slot, publication, topics and checkpoint; the target's tables stay
    Drop {
        file: PathBuf,
        /// Do not ask
        #[arg(long)]
        yes: bool,
    },
    /// Write, build and try a transform of your own
    #[command(subcommand)]
    Plugin(commands::plugin::Command),
}

fn main() -> ExitCode {
    // SAFETY: no other thread exists yet. The built-in OpenSSL does not know where this system keeps its roots.
    unsafe { openssl_probe::try_init_openssl_env_vars() };
    // SAFETY: likewise.
    unsafe { allocator::tune() };
    let arguments = Arguments::parse();
    console::init(arguments.verbose);
    let may_be_cut_short = matches!(arguments.command, Command::Run { .. } | Command::Query { .. });
    match execute(arguments.command) {
        Ok(code) => code,
        Err(error) if error.next == Next::Leave && may_be_cut_short => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("error: {error}");
            ExitCode::from(2)
        }
    }
}

fn execute(command: Command) -> Result<ExitCode> {
    let stop = Signal::default();
    match command {
        Command::Init { url, name, output } => commands::init::init(&url, name, output, &stop)?,
        Command::Check { file, fix } => return commands::check::check(&Pipeline::load(&file, &stop)?, fix),
        Command::Run { file, once, stage } => {
            for signal in [SIGINT, SIGTERM] {
                // A second signal does not wait; the checkpoint makes that safe too.
                _ = signal_hook::flag::register_conditional_shutdown(signal, 128 + signal, stop.flag());
                _ = signal_hook::flag::register(signal, stop.flag());
            }
            commands::run::run(&Pipeline::load(&file, &stop)?, stage, once)?;
        }
        Command::Query { file, sql, format, as_of } => {
            let pipeline = Pipeline::load(&file, &stop)?;
            let past = as_of.map(|time| as_of::rewrite(&pipeline, &sql, time)).transpose()?;
            commands::query::query(&pipeline, &past.unwrap_or(sql), format)?;
        }
        Command::Verify { file, table, repair, capture } => {
            let capture = capture.map(|file| Pipeline::load(&file, &stop)).transpose()?;
            return commands::verify::verify(&Pipeline::load(&file, &stop)?, capture.as_ref(), table, repair);
        }
        Command::Refresh { file, table } => commands::refresh::refresh(&Pipeline::load(&file, &stop)?, table)?,
        Command::Drop { file, yes } => commands::drop::drop(&Pipeline::load(&file, &stop)?, yes)?,
        Command::Quarantine(command) => return commands::quarantine::execute(command, &stop),
        Command::Plugin(command) => return commands::plugin::execute(command, &stop),
    }
    Ok(ExitCode::SUCCESS)
}
