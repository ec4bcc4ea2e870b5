//! A file's lines as text, and the digest of its bytes.

use std::fs::File;
use std::io::{BufRead, BufReader, Read, Take};

use tailrace_core::{Error, Result, Signal, fatal};
use xxhash_rust::xxh3::Xxh3;

use crate::LONGEST_LINE;
use crate::folder::{Entry, unreadable};

const NOT_UTF8: &str = "this is not UTF-8 text; save the file as UTF-8 (in Excel, as \"CSV UTF-8\")";

struct Hashed {
    file: Take<File>,
    hasher: Xxh3,
}

impl Read for Hashed {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        self.file.read(buffer).inspect(|&count| self.hasher.update(&buffer[..count]))
    }
}

pub struct Lines<'a> {
    pub entry: &'a Entry,
    reader: BufReader<Hashed>,
    stop: &'a Signal,
    bytes: Vec<u8>,
    /// That of the last line read, from 1.
    pub number: u64,
    /// Where the last line read ends.
    pub end: u64,
}

impl<'a> Lines<'a> {
    pub fn open(entry: &'a Entry, stop: &'a Signal) -> Result<Self> {
        let file = File::open(&entry.path).map_err(|error| unreadable(&entry.path, error))?.take(entry.len);
        let reader = BufReader::with_capacity(256 << 10, Hashed { file, hasher: Xxh3::new() });
        Ok(Self { entry, reader, stop, bytes: Vec::new(), number: 0, end: 0 })
    }

    /// Appends the next line with its ending, which is LF, CRLF or CR. Returns false at the end of the file.
    pub fn append_to(&mut self, text: &mut String) -> Result<bool> {
        self.stop.check()?;
        self.bytes.clear();
        self.number += 1;
        loop {
            let ahead = self.reader.fill_buf().map_err(|error| unreadable(&self.entry.path, error))?;
            let count = match self.bytes.last() {
                Some(b'\r') => usize::from(ahead.first() == Some(&b'\n')),
                _ => memchr::memchr2(b'\n', b'\r', ahead).map_or(ahead.len(), |at| at + 1),
            };
            self.bytes.extend_from_slice(&ahead[..count]);
            self.reader.consume(count);
            if self.bytes.len() > LONGEST_LINE {
                let fault = fatal!("the line is over {} MB; put each row on a line of its own", LONGEST_LINE >> 20);
                return Err(self.blame(self.number, fault));
            }
            if count == 0 || self.bytes.last() == Some(&b'\n') {
                break;
            }
        }
        self.end += self.bytes.len() as u64;
        // ASCII saved as UTF-16 is valid UTF-8, with a NUL beside each letter.
        let line = str::from_utf8(&self.bytes).ok().filter(|line| self.number > 1 || !line.contains('\0'));
        let line = line.ok_or_else(|| self.blame(self.number, fatal!("{NOT_UTF8}")))?;
        // Files that were joined have a BOM on later lines too.
        text.push_str(if text.is_empty() { line.trim_start_matches('\u{feff}') } else { line });
        Ok(!line.is_empty())
    }

    pub fn blame(&self, line: u64, error: Error) -> Error {
        error.within(format_args!("{}:{line}", self.entry.path.display()))
    }

    /// Of all that has been read.
    pub fn digest(&self) -> u128 {
        self.reader.get_ref().hasher.digest128()
    }
}
