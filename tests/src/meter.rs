//! What a running process has used, from Linux's `/proc`.

use std::fs;
use std::time::Duration;

/// Of a process id.
#[derive(Clone, Copy)]
pub struct Meter(pub u32);

impl Meter {
    /// So far, with all of its descendants, living or ended.
    pub fn cpu(self) -> Duration {
        let processes: Vec<_> = fs::read_dir("/proc").unwrap().filter_map(|entry| Stat::read(&entry.ok()?)).collect();
        let (mut ticks, mut family) = (0, vec![self.0]);
        while let Some(member) = family.pop() {
            ticks += processes.iter().find(|process| process.id == member).map_or(0, |process| process.ticks);
            family.extend(processes.iter().filter(|process| process.parent == member).map(|process| process.id));
        }
        // `/proc` counts in hundredths of a second, whatever the kernel's own tick is.
        Duration::from_millis(ticks * 10)
    }

    /// The most resident memory since its start or [`Self::reset_peak`], without its descendants'.
    pub fn peak_bytes(self) -> u64 {
        let status = fs::read_to_string(format!("/proc/{}/status", self.0)).unwrap();
        let peak = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("the process is running");
        peak.trim_end_matches("kB").trim().parse::<u64>().unwrap() * 1024
    }

    pub fn reset_peak(self) {
        fs::write(format!("/proc/{}/clear_refs", self.0), "5").unwrap();
    }
}

struct Stat {
    id: u32,
    parent: u32,
    /// Its own, and those of the children that it has waited for.
    ticks: u64,
}

impl Stat {
    fn read(folder: &fs::DirEntry) -> Option<Self> {
        let id = folder.file_name().to_str()?.parse().ok()?;
        let text = fs::read_to_string(folder.path().join("stat")).ok()?;
        let fields: Vec<_> = text.rsplit_once(") ")?.1.split(' ').collect();
        let ticks = fields.get(11..15)?.iter().map(|field| field.parse::<u64>().ok()).sum::<Option<_>>()?;
        Some(Self { id, parent: fields[1].parse().ok()?, ticks })
    }
}
