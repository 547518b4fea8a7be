//! Puts a fault into a run: around the guard that is to find it, and under it.

use std::cell::{Cell, RefCell};
use std::ops::Range;

use despina_compiler::SlotId;
use despina_kernels::{Cpu, Stage, Tile, TileHook};
use despina_ops::Call;
use despina_runtime::{Guard, KernelRun};
use despina_tensor::{Result, TensorView};
use fastrand::Rng;
use parking_lot::Mutex;

use super::damage::{Damage, Kind, LINE, pick_by_size};
use crate::verify::call_again;

/// What each kernel of a sound run has written and summed, in their order.
#[derive(Default)]
pub struct Census {
    calls: Vec<Counted>,
}

struct Counted {
    step: usize,
    outputs: Vec<usize>,
    tiles: Vec<Place>,
}

#[derive(Clone)]
pub struct Place {
    stage: Stage,
    matrix: usize,
    rows: Range<usize>,
    columns: Range<usize>,
}

pub struct Fault {
    /// How many kernels run before its own.
    call: usize,
    target: Target,
    damage: Damage,
}

enum Target {
    Output { index: usize, at: usize },
    Sum { stage: Stage, matrix: usize, row: usize, column: usize },
}

struct Tiles(Mutex<Vec<Place>>);

impl TileHook for Tiles {
    fn tile(&self, Tile { stage, matrix, rows, columns, .. }: Tile<'_>) {
        self.0.lock().push(Place { stage, matrix, rows, columns });
    }
}

impl Guard for Census {
    fn take(&mut self, _: &Cpu, _: SlotId, _: TensorView) {}

    fn run(&mut self, step: usize, kernel: &KernelRun, mut call: Call) -> Result<()> {
        let tiles = Tiles(Mutex::default());
        call_again(kernel, &Cpu { hook: Some(&tiles), ..*call.cpu }, &mut call)?;
        let mut tiles = tiles.0.into_inner();
        // Threads finish in any order, and a seed must choose the same.
        tiles.sort_by_key(|tile| {
            (tile.stage as u8, tile.matrix, tile.rows.start, tile.columns.start)
        });
        self.calls.push(Counted {
            step,
            outputs: call.outputs.iter().map(|output| output.len()).collect(),
            tiles,
        });
        Ok(())
    }

    fn give(&mut self, _: &Cpu, _: SlotId, _: &[u8]) {}
}

impl Place {
    fn len(&self) -> usize {
        self.rows.len() * self.columns.len()
    }
}

impl Census {
    pub fn has_outputs(&self) -> bool {
        self.calls.iter().flat_map(|call| &call.outputs).any(|&len| len > 0)
    }

    pub fn has_sums(&self) -> bool {
        self.calls.iter().flat_map(|call| &call.tiles).any(|tile| tile.len() > 0)
    }

    /// A fault in any sum, or in any byte of an output, and its step.
    pub fn pick(&self, is_in_sums: bool, damage: Damage, rng: &mut Rng) -> (Fault, usize) {
        let size = |call: &Counted| {
            if is_in_sums {
                call.tiles.iter().map(Place::len).sum()
            } else {
                call.outputs.iter().sum()
            }
        };
        let (call, _) = pick_by_size(self.calls.iter().map(size), rng);
        let Counted { step, outputs, tiles } = &self.calls[call];
        let target = if is_in_sums {
            let Place { stage, matrix, rows, columns } =
                tiles[pick_by_size(tiles.iter().map(Place::len), rng).0].clone();
            Target::Sum { stage, matrix, row: rng.usize(rows), column: rng.usize(columns) }
        } else {
            let (index, at) = pick_by_size(outputs.iter().copied(), rng);
            Target::Output { index, at }
        };
        (Fault { call, target, damage }, *step)
    }
}

impl TileHook for Fault {
    fn tile(&self, mut tile: Tile<'_>) {
        let Target::Sum { stage, matrix, row, column } = self.target else { return };
        let (rows, columns) = (tile.rows.clone(), tile.columns.clone());
        if self.damage.kind == Kind::Lane {
            let at = column * size_of::<f32>() % LINE;
            rows.for_each(|row| self.damage.apply(bytemuck::cast_slice_mut(tile.row(row)), at));
        } else if (tile.stage, tile.matrix) == (stage, matrix)
            && rows.contains(&row)
            && columns.contains(&column)
        {
            let at = (column - columns.start) * size_of::<f32>();
            self.damage.apply(bytemuck::cast_slice_mut(tile.row(row)), at);
        }
    }
}

pub struct Intruder<'a> {
    guard: &'a mut dyn Guard,
    fault: Option<&'a Fault>,
    calls: usize,
}

impl<'a> Intruder<'a> {
    pub fn new(guard: &'a mut dyn Guard, fault: Option<&'a Fault>) -> Self {
        Self { guard, fault, calls: 0 }
    }
}

impl Guard for Intruder<'_> {
    fn take(&mut self, cpu: &Cpu, slot: SlotId, input: TensorView) {
        self.guard.take(cpu, slot, input);
    }

    fn run(&mut self, step: usize, kernel: &KernelRun, mut call: Call) -> Result<()> {
        let fault = self.fault.filter(|fault| fault.call == self.calls);
        self.calls += 1;
        let Some(fault) = fault else { return self.guard.run(step, kernel, call) };
        // The guard may call the kernel twice, and a stuck lane stays stuck.
        let hook =
            Cell::new(matches!(fault.target, Target::Sum { .. }).then_some(fault as &dyn TileHook));
        let faulty = |mut call: Call| {
            let hook = if fault.damage.kind == Kind::Lane { hook.get() } else { hook.take() };
            call_again(kernel, &Cpu { hook, ..*call.cpu }, &mut call)
        };
        let guard = RefCell::new(&mut *self.guard);
        call_again(&|call| guard.borrow_mut().run(step, &faulty, call), call.cpu, &mut call)?;
        if let Target::Output { index, at } = fault.target {
            fault.damage.apply(call.outputs[index], at);
        }
        Ok(())
    }

    fn give(&mut self, cpu: &Cpu, slot: SlotId, output: &[u8]) {
        self.guard.give(cpu, slot, output);
    }
}
