//! The NFS client of a Debian kernel, in a virtual machine.

use std::io::{BufRead, BufReader, Read, Write};
use std::process::{Child, ChildStdout, Command, Stdio};

use anyhow::{Context, Result, bail, ensure};
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;

use crate::{nodes, sandbox};

/// A running virtual machine. The server sees it at the address of its node, as it sees a kubelet's mounts.
pub struct KernelClient {
    qemu: Child,
    output: BufReader<ChildStdout>,
}

impl KernelClient {
    /// Boots one on this node of the lab. Its kernel's messages go to `NAME.log` in the test's logs.
    pub fn boot(name: &str, node: &str) -> Result<Self> {
        let tools = sandbox::extra_tools()?;
        let network = nodes::lab(&["netns", node])?.ok()?;
        let mut command = Command::new("setpriv");
        command.args(["--pdeathsig=KILL", "nsenter", &format!("--net={}", network.trim()), "qemu-system-x86_64"]);
        command.args("-nodefaults -display none -no-reboot -accel tcg -m 1024".split(' '));
        command.arg("-kernel").arg(tools.join("vmlinuz")).arg("-initrd").arg(tools.join("initramfs"));
        // The server tells clients apart by their host names.
        command.args(["-append", &format!("console=ttyS0 panic=-1 mitigations=off hostname={name}")]);
        command.args(["-nic", "user,model=virtio-net-pci,net=192.168.76.0/24"]);
        let log = sandbox::logs()?.join(format!("{name}.log"));
        command.args(["-serial", &format!("file:{}", log.display()), "-serial", "stdio"]);
        let mut qemu = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let output = BufReader::new(qemu.stdout.take().context("there is no output")?);
        let mut client = Self { qemu, output };
        client.read_answer().map(|_| client)
    }

    /// Runs one line as root, and returns its output. All lines share a shell, and so its open files.
    pub fn run(&mut self, line: &str) -> Result<String> {
        writeln!(self.qemu.stdin.as_ref().context("there is no input")?, "{line}")?;
        self.read_answer().with_context(|| line.to_owned())
    }

    /// Does the work while the machine stands still.
    pub fn while_suspended(&self, work: impl FnOnce() -> Result<()>) -> Result<()> {
        let qemu = Pid::from_raw(self.qemu.id().try_into()?);
        kill(qemu, Signal::SIGSTOP)?;
        let outcome = work();
        kill(qemu, Signal::SIGCONT)?;
        outcome
    }

    fn read_answer(&mut self) -> Result<String> {
        let mut answer = String::new();
        for line in self.output.by_ref().lines() {
            let line = line?;
            if let Some(status) = line.strip_prefix("exit ") {
                ensure!(status == "0", "exit status {status}: {answer}");
                return Ok(answer.trim().to_owned());
            }
            answer += &format!("{line}\n");
        }
        bail!("the virtual machine has stopped: {answer}")
    }
}

impl Drop for KernelClient {
    fn drop(&mut self) {
        let _ = self.qemu.kill();
        let _ = self.qemu.wait();
    }
}
