//! A model's weights, with what tells whether they are still right, and their repair.

use std::ops::Range;

use crc32c::{crc32c, crc32c_append};
use despina_compiler::{Program, Step, Weight};
use despina_kernels::{Checksums, Cpu, Team};
use despina_ops::{Conv, Host, elements};
use despina_runtime::Planner;
use despina_tensor::{Buffer, Context, DType, Result, ensure};

/// The bytes that share a CRC. A row of an embedding table takes one or two.
pub const BLOCK: usize = 4096;

pub trait WeightMemory: AsRef<[u8]> + AsMut<[u8]> + Send + Sync {}

impl<T: AsRef<[u8]> + AsMut<[u8]> + Send + Sync> WeightMemory for T {}

pub struct Ledger {
    memory: Box<dyn WeightMemory>,
    /// One for each of the program's weights.
    entries: Vec<Entry>,
    has_checksums: bool,
}

struct Entry {
    range: Range<usize>,
    crcs: Vec<u32>,
    checksums: Option<Checksums>,
    /// The CRC of the two fields before it.
    seal: u32,
}

impl Entry {
    fn new(range: Range<usize>, memory: &[u8], checksums: Option<Checksums>) -> Self {
        let crcs = memory[range.clone()].chunks(BLOCK).map(crc32c).collect();
        let entry = Self { range, crcs, checksums, seal: 0 };
        Self { seal: entry.own_crc(), ..entry }
    }

    fn own_crc(&self) -> u32 {
        let checksums = self.checksums.as_ref().map_or(&[][..], Checksums::bytes);
        crc32c_append(crc32c(bytemuck::cast_slice(&self.crcs)), checksums)
    }
}

fn checksums(program: &Program, index: usize) -> Result<Option<Checksums>> {
    let Weight { packing, constant, .. } = &program.weights[index];
    let reads_it = |step: &&Step| {
        step.inputs.iter().flatten().any(|&slot| program.weight_of(slot) == Some(index))
    };
    let Some(packing) = packing.filter(|_| constant.dtype() == DType::F32) else { return Ok(None) };
    let conv = program.steps.iter().find(reads_it).and_then(|step| step.op.downcast::<Conv>());
    let groups = conv.map_or(1, |conv| conv.groups as usize);
    if !Checksums::suit(&packing, groups) {
        return Ok(None);
    }
    Ok(Checksums::new(&packing, groups, elements(constant.tensor()?.bytes())))
}

impl Ledger {
    /// `memory` has just been filled. Checksums come from the source, and so vouch for the packing.
    pub fn new(
        planner: &Planner<Host>,
        memory: Box<dyn WeightMemory>,
        has_checksums: bool,
    ) -> Result<Self> {
        let entry = |(index, weight): (usize, &Weight)| {
            let checksums = if has_checksums { checksums(&planner.program, index)? } else { None };
            Ok(Entry::new(weight.range.clone(), (*memory).as_ref(), checksums))
        };
        let entries =
            planner.program.weights.iter().enumerate().map(entry).collect::<Result<_>>()?;
        Ok(Self { memory, entries, has_checksums })
    }

    /// Gives the memory back to its owner.
    pub fn close(&mut self) {
        (self.memory, self.entries) = (Box::new(Vec::new()), Vec::new());
    }

    pub fn memory(&self) -> &[u8] {
        (*self.memory).as_ref()
    }

    pub fn checksums(&self, weight: usize) -> Option<&Checksums> {
        self.entries[weight].checksums.as_ref()
    }

    /// The bytes of a weight, unless there is none of that index.
    pub fn size(&self, weight: usize) -> Option<usize> {
        Some(self.entries.get(weight)?.range.len())
    }

    /// Checks the blocks that hold some bytes of a weight.
    pub fn is_intact(&self, weight: usize, bytes: Range<usize>) -> bool {
        let Entry { range, crcs, .. } = &self.entries[weight];
        let blocks = self.memory()[range.clone()].chunks(BLOCK).zip(crcs);
        let (first, end) = (bytes.start / BLOCK, bytes.end.div_ceil(BLOCK));
        blocks.skip(first).take(end.saturating_sub(first)).all(|(block, &crc)| crc32c(block) == crc)
    }

    /// Checks what is kept about a weight.
    pub fn is_sealed(&self, weight: usize) -> bool {
        self.entries[weight].own_crc() == self.entries[weight].seal
    }

    pub fn damaged(&self) -> Vec<usize> {
        let is_sound = |&weight: &usize| {
            self.is_sealed(weight) && self.is_intact(weight, 0..self.entries[weight].range.len())
        };
        (0..self.entries.len()).filter(|weight| !is_sound(weight)).collect()
    }

    /// Reads and packs a weight again, and writes only the blocks that differ: another load of the
    /// model may be reading the same memory.
    pub fn restore(&mut self, planner: &Planner<Host>, index: usize) -> Result<()> {
        let (weight, host) = (&planner.program.weights[index], planner.target);
        let crcs = self.is_sealed(index).then_some(&self.entries[index].crcs);
        let memory = &mut (*self.memory).as_mut()[weight.range.clone()];
        let mut restore = || {
            let mut fresh = Buffer::zeroed(memory.len())?;
            match &weight.packing {
                Some(packing) => {
                    // Packing may leave gaps as they are.
                    fresh.copy_from_slice(memory);
                    let source = weight.constant.tensor()?;
                    packing.pack_bytes(
                        &Cpu::new(host.isa, &Team::new(host.threads)),
                        source.bytes(),
                        &mut fresh,
                    );
                }
                None => weight.constant.read(&mut fresh)?,
            }
            let is_same = |crcs: &Vec<u32>| fresh.chunks(BLOCK).map(crc32c).eq(crcs.clone());
            ensure!(crcs.is_none_or(is_same), Corrupted, "the model's source has changed too");
            for (block, fresh) in
                memory.chunks_mut(BLOCK).zip(fresh.chunks(BLOCK)).filter(|(a, b)| a != b)
            {
                block.copy_from_slice(fresh);
            }
            if self.has_checksums { checksums(&planner.program, index) } else { Ok(None) }
        };
        let checksums =
            restore().context(|| format!("cannot restore the weights {:?}", weight.name))?;
        self.entries[index] = Entry::new(weight.range.clone(), self.memory(), checksums);
        Ok(())
    }

    /// Each weight, for faults to be put in.
    pub fn weights_mut(&mut self) -> Vec<&mut [u8]> {
        let (mut rest, mut at) = ((*self.memory).as_mut(), 0);
        let carve = |Entry { range, .. }: &Entry| {
            let part = rest.split_off_mut(..range.end - at).expect("weights lie in order");
            let start = range.start - std::mem::replace(&mut at, range.end);
            &mut part[start..]
        };
        self.entries.iter().map(carve).collect()
    }

    /// All that is kept about them, for the same.
    pub fn state_mut(&mut self) -> Vec<&mut [u8]> {
        let parts = self.entries.iter_mut().flat_map(|Entry { crcs, checksums, seal, .. }| {
            let own = [bytemuck::cast_slice_mut(crcs), bytemuck::bytes_of_mut(seal)];
            own.into_iter().chain(checksums.as_mut().map(Checksums::bytes_mut))
        });
        parts.collect()
    }
}
