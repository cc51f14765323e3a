//! Finding one request in a copy of a journal, without reading its whole segment.
//!
//! A segment's *signposts* say where some of its frames begin. They are kept in a file beside it, and
//! are only hints: if they do not lead to an authentic frame, they are made again.

use std::{
    fs::{self, File},
    io::{self, BufReader, Read, Seek, SeekFrom, Write},
    os::unix::fs::FileExt,
};

use crate::{
    Segments, files,
    frame::{Frame, Mark},
};

/// A frame gets a signpost if it begins this far after the last that has one.
const SPACING_BYTES: u64 = 32 << 10;

/// A frame's length, the point before it, and its own mark.
const HEADER_BYTES: usize = 8 + 48 + 16;

/// For some frames, the number of requests before it and its offset in the segment.
type Signposts = Vec<(u64, u64)>;

/// What a segment says of a frame, unchecked.
struct Header {
    offset: u64,
    length: u64,
    requests_before: u64,
    requests_after: u64,
}

impl Segments {
    /// The authentic frame that holds the request `seq`, if the copy has it.
    pub(crate) fn frame_of(&self, seq: u64) -> io::Result<Option<Frame>> {
        let earlier = &self.starts[..self.starts.partition_point(|start| start.seq < seq)];
        let Some(&start) = earlier.last() else { return Ok(None) };
        let segment = match File::open(self.path(start)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Ok(None),
            opened => opened?,
        };
        match self.follow(&segment, &self.saved_signposts(start), seq)? {
            None => self.follow(&segment, &self.survey(start, &segment)?, seq),
            found => Ok(found),
        }
    }

    /// Makes the signposts of the segments between two marks, so that no reader has to.
    pub(crate) fn post_signs(&self, from: Mark, to: Mark) {
        for &start in self.starts_from(from).iter().take_while(|start| **start < to) {
            _ = File::open(self.path(start)).and_then(|segment| self.survey(start, &segment));
        }
    }

    fn follow(&self, segment: &File, signposts: &Signposts, seq: u64) -> io::Result<Option<Frame>> {
        let Some(&(_, from)) = signposts.iter().rfind(|(before, _)| *before < seq) else {
            return Ok(None);
        };
        let mut found = None;
        read_headers(segment, from, |header| {
            let is_near = header.offset - from < SPACING_BYTES;
            found = Some(header).filter(|header| is_near && header.requests_after >= seq);
            is_near && found.is_none()
        })?;
        let Some(Header { offset, length, .. }) = found else { return Ok(None) };
        let mut bytes = vec![0; length as usize];
        segment.read_exact_at(&mut bytes, offset + 8)?;
        Ok(Frame::open(&self.key, bytes).filter(|frame| frame.previous.requests() < seq))
    }

    /// Makes a segment's signposts, and keeps them if the disk allows.
    fn survey(&self, start: Mark, segment: &File) -> io::Result<Signposts> {
        let (saved, mut signposts, mut end) = (self.saved_signposts(start), Signposts::new(), 0);
        read_headers(segment, 0, |Header { offset, length, requests_before, .. }| {
            if signposts.last().is_none_or(|(_, last)| offset - last >= SPACING_BYTES) {
                signposts.push((requests_before, offset));
            }
            end = offset + 8 + length;
            true
        })?;
        // If damage has ended the survey early, only the old signposts lead to the frames beyond it.
        let size = segment.metadata()?.len();
        signposts.extend(saved.iter().filter(|(_, offset)| (end..size).contains(offset)));
        if signposts != saved {
            let bytes = postcard::to_stdvec(&signposts).expect("numbers have an encoding");
            _ = files::open_private(&self.signposts_of(start))
                .and_then(|mut file| file.write_all(&bytes));
        }
        Ok(signposts)
    }

    fn saved_signposts(&self, start: Mark) -> Signposts {
        let bytes = fs::read(self.signposts_of(start)).unwrap_or_default();
        postcard::from_bytes(&bytes).unwrap_or_default()
    }
}

/// Shows `go_on` the headers from `offset` on, until it returns false or no whole frame is left.
fn read_headers(
    segment: &File,
    mut offset: u64,
    mut go_on: impl FnMut(Header) -> bool,
) -> io::Result<()> {
    let (size, mut reader) = (segment.metadata()?.len(), BufReader::new(segment));
    reader.seek(SeekFrom::Start(offset.min(size)))?;
    while size.saturating_sub(offset) >= HEADER_BYTES as u64 {
        let mut bytes = [0; HEADER_BYTES];
        reader.read_exact(&mut bytes)?;
        let numbers = bytes.as_chunks().0;
        let [length, requests_before, requests_after] =
            [0, 1, 7].map(|index| u64::from_be_bytes(numbers[index]));
        if !(HEADER_BYTES as u64..=size - offset - 8).contains(&length)
            || !go_on(Header { offset, length, requests_before, requests_after })
        {
            break;
        }
        offset += 8 + length;
        reader.seek_relative((8 + length) as i64 - HEADER_BYTES as i64)?;
    }
    Ok(())
}
