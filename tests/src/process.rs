//! Child processes that never outlive their owner, and show their output when it fails.

use std::fmt;
use std::fs::File;
use std::os::unix::fs::FileExt;
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::path::Path;
use std::process::{Command, ExitStatus, Stdio};
use std::thread;
use std::time::{Duration, Instant};

pub use rustix::process::Signal;
use rustix::process::{Pid, kill_process};

use crate::Meter;
use crate::scratch::LastWill;
use crate::wait::{ensure, eventually, patience};

pub struct Process {
    title: String,
    pid: Pid,
    stop_signal: Signal,
    stdout: File,
    stderr: File,
    started: Instant,
    /// Started to clean up after a failure, so its output says nothing about it.
    is_cleanup: bool,
    /// Exactly one of these two is present.
    will: Option<LastWill>,
    outcome: Option<Outcome>,
}

impl Process {
    pub fn spawn(command: &mut Command) -> Self {
        Self::spawn_with(command, Stdio::null(), Signal::KILL)
    }

    /// `stop_signal` must end the process promptly.
    #[expect(clippy::zombie_processes, reason = "`reap` waits for it")]
    pub(crate) fn spawn_with(command: &mut Command, stdin: impl Into<Stdio>, stop_signal: Signal) -> Self {
        let program = Path::new(command.get_program()).file_name().unwrap();
        let words: Vec<_> = [program].into_iter().chain(command.get_args()).map(|w| w.to_string_lossy()).collect();
        let title = words.join(" ");
        let [stdout, stderr] = [(); 2].map(|()| tempfile::tempfile().unwrap());
        command.stdin(stdin).stdout(stdout.try_clone().unwrap()).stderr(stderr.try_clone().unwrap()).process_group(0);
        let started = Instant::now();
        let child = command.spawn().unwrap_or_else(|error| panic!("cannot start `{title}`: {error}"));
        let will = LastWill::new(&format!(r#"kill -{} "$1""#, stop_signal.as_raw()), child.id().to_string());
        let pid = Pid::from_child(&child);
        let is_cleanup = thread::panicking();
        Self { title, pid, stop_signal, stdout, stderr, started, is_cleanup, will: Some(will), outcome: None }
    }

    #[track_caller]
    pub fn run(command: &mut Command) -> Outcome {
        Self::spawn(command).wait()
    }

    pub fn meter(&self) -> Meter {
        Meter(self.pid.as_raw_nonzero().get() as u32)
    }

    pub fn stderr(&self) -> String {
        contents(&self.stderr)
    }

    #[track_caller]
    pub fn signal(&mut self, signal: Signal) {
        self.assert_running();
        kill_process(self.pid, signal).unwrap();
    }

    /// Makes its writes fail beyond this offset of any file, or with `None` lets them through again.
    #[cfg(target_os = "linux")]
    pub(crate) fn limit_file_size(&mut self, bytes: Option<u64>) {
        use rustix::process::{Resource, Rlimit, getrlimit, prlimit};
        let ours = getrlimit(Resource::Fsize);
        // Until it is reaped, even a process that has ended has limits.
        if self.outcome.is_none() {
            prlimit(Some(self.pid), Resource::Fsize, Rlimit { current: bytes.or(ours.current), ..ours }).unwrap();
        }
    }

    #[track_caller]
    pub fn stop(mut self, signal: Signal) -> Outcome {
        self.signal(signal);
        self.wait()
    }

    #[track_caller]
    pub fn assert_running(&mut self) {
        self.reap(libc::WNOHANG);
        if let Some(outcome) = &self.outcome {
            panic!("`{}` ended early with {}", self.title, outcome.status);
        }
    }

    /// As [`eventually`], but gives up as soon as this process ends.
    #[track_caller]
    pub fn until<T>(&mut self, mut attempt: impl FnMut() -> Result<T, String>) -> T {
        eventually(|| {
            self.assert_running();
            attempt()
        })
    }

    /// Gives [`Self::stderr`] without borrowing the process.
    pub fn watch_log(&self) -> impl Fn() -> String + use<> {
        let stderr = self.stderr.try_clone().unwrap();
        move || contents(&stderr)
    }

    #[track_caller]
    pub fn until_it_logs(&mut self, words: &str) {
        let log = self.watch_log();
        self.until(|| ensure(log().contains(words), format!("`{words}` was not logged")));
    }

    #[track_caller]
    pub fn wait(mut self) -> Outcome {
        let Some(outcome) = self.ends_within(patience()) else {
            panic!("`{}` is still running after {:?}", self.title, patience());
        };
        outcome
    }

    pub fn ends_within(&mut self, period: Duration) -> Option<Outcome> {
        let deadline = Instant::now() + period;
        while self.outcome.is_none() && Instant::now() < deadline {
            thread::sleep(Duration::from_millis(5));
            self.reap(libc::WNOHANG);
        }
        self.outcome.clone()
    }

    /// Unlike `Child::wait`, `wait4` also tells what the process used.
    fn reap(&mut self, flags: i32) {
        if self.outcome.is_some() {
            return;
        }
        let mut status = 0;
        // SAFETY: all zeros are a valid `rusage`, and both pointers outlive the call.
        let (reaped, usage) = unsafe {
            let mut usage: libc::rusage = std::mem::zeroed();
            (libc::wait4(self.pid.as_raw_nonzero().get(), &mut status, flags, &mut usage), usage)
        };
        if reaped > 0 {
            let elapsed = self.started.elapsed();
            self.will = None;
            let time = |t: libc::timeval| Duration::new(t.tv_sec as u64, t.tv_usec as u32 * 1000);
            self.outcome = Some(Outcome {
                title: self.title.clone(),
                status: ExitStatus::from_raw(status),
                stdout: contents(&self.stdout),
                stderr: contents(&self.stderr),
                elapsed,
                cpu: time(usage.ru_utime) + time(usage.ru_stime),
                peak_bytes: usage.ru_maxrss as u64 * if cfg!(target_os = "macos") { 1 } else { 1024 },
            });
        }
    }
}

impl Drop for Process {
    fn drop(&mut self) {
        if thread::panicking() && !self.is_cleanup {
            eprintln!("--- {}\n{}{}", self.title, tail(&contents(&self.stdout)), tail(&self.stderr()));
        }
        if self.outcome.is_none() {
            let _ = kill_process(self.pid, self.stop_signal);
            self.reap(0);
        }
    }
}

/// How a process ended.
#[derive(Clone)]
pub struct Outcome {
    title: String,
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub elapsed: Duration,
    pub cpu: Duration,
    pub peak_bytes: u64,
}

impl Outcome {
    #[track_caller]
    pub fn exits(self, code: i32) -> Self {
        assert!(self.status.code() == Some(code), "expected exit status {code}, but {self}");
        self
    }

    #[track_caller]
    pub fn succeeds(self) -> Self {
        self.exits(0)
    }

    /// Failed as `tailrace` does, with all of `words` on stderr.
    #[track_caller]
    pub fn fails(self, words: &[&str]) -> Self {
        self.assert_has(&self.stderr, &["error:"]);
        self.assert_has(&self.stderr, words);
        self.exits(2)
    }

    /// Has all of `words` on stdout.
    #[track_caller]
    pub fn prints(self, words: &[&str]) -> Self {
        self.assert_has(&self.stdout, words);
        self
    }

    #[track_caller]
    pub fn never_mentions(self, word: &str) -> Self {
        assert!(!self.stdout.contains(word) && !self.stderr.contains(word), "expected no `{word}`, but {self}");
        self
    }

    /// Ignores case and double quotes, which SQL may or may not have.
    #[track_caller]
    fn assert_has(&self, text: &str, words: &[&str]) {
        let plain = |text: &str| text.replace('"', "").to_lowercase();
        for word in words {
            assert!(plain(text).contains(&plain(word)), "expected `{word}`, but {self}");
        }
    }
}

impl fmt::Display for Outcome {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        let Self { title, status, stdout, stderr, .. } = self;
        write!(f, "`{title}` ended with {status}\n--- stdout\n{}--- stderr\n{}", tail(stdout), tail(stderr))
    }
}

/// Reads without moving the offset, which the child shares.
fn contents(file: &File) -> String {
    let mut bytes = vec![0; file.metadata().unwrap().len() as usize];
    file.read_exact_at(&mut bytes, 0).unwrap();
    String::from_utf8_lossy(&bytes).into_owned()
}

fn tail(text: &str) -> &str {
    text.rmatch_indices('\n').nth(60).map_or(text, |(at, _)| &text[at + 1..])
}
