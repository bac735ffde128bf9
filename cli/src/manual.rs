//! `perf-regs manual` and `perf-regs completions`

use std::io::{Write, stdout};
use std::process::ExitCode;

use anyhow::Result;
use clap::CommandFactory;
use clap_complete::Shell;
use clap_mangen::Man;

use crate::Cli;

/// Print the man page, for `man -l -`
#[derive(clap::Args)]
pub struct Manual {}

/// Print a shell's completion script
#[derive(clap::Args)]
pub struct Completions {
    #[arg(ignore_case = true)]
    shell: Shell,
}

impl Manual {
    /// One page, with a section for each command.
    pub fn run(self) -> Result<ExitCode> {
        let mut cli = Cli::command().disable_help_subcommand(true);
        cli.build();
        let mut page = Vec::new();
        let man = Man::new(cli.clone());
        man.render_title(&mut page)?;
        man.render_name_section(&mut page)?;
        man.render_synopsis_section(&mut page)?;
        man.render_description_section(&mut page)?;
        for command in cli.get_subcommands() {
            let (man, mut part) = (Man::new(command.clone()), Vec::new());
            man.render_synopsis_section(&mut part)?;
            man.render_description_section(&mut part)?;
            man.render_options_section(&mut part)?;
            writeln!(page, ".SH {}", command.get_name().to_uppercase())?;
            page.write_all(String::from_utf8_lossy(&part).replace("\n.SH ", "\n.SS ").as_bytes())?;
        }
        man.render_extra_section(&mut page)?;
        stdout().write_all(&page)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Completions {
    pub fn run(self) -> Result<ExitCode> {
        let mut script = Vec::new();
        clap_complete::generate(self.shell, &mut Cli::command(), "perf-regs", &mut script);
        stdout().write_all(&script)?;
        Ok(ExitCode::SUCCESS)
    }
}
