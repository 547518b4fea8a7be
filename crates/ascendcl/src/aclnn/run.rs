//! An operator's turn on a stream, where addresses become slices.

use despina_device::{Job, Region};
use despina_nn::{Memory, Operation, View};

/// Its regions are those of the tensors that have elements, and then any workspace.
pub struct Planned {
    pub operation: Operation,
    /// The region of each tensor.
    places: Vec<Option<usize>>,
    workspace: usize,
}

impl Planned {
    pub fn new(operation: Operation) -> Self {
        let mut next = 0..;
        let place = |(_, view): (_, &View)| (view.extent() > 0).then(|| next.next())?;
        let places = operation.tensors().map(place).collect();
        Self { operation, places, workspace: next.start }
    }

    /// An empty tensor has none.
    pub fn region<'a>(&self, tensor: usize, regions: &'a [Region]) -> Option<&'a Region> {
        Some(&regions[self.places[tensor]?])
    }
}

impl Job for Planned {
    fn run(&self, regions: &[Region]) -> despina::Result<()> {
        let (regions, workspace) = regions.split_at(self.workspace);
        let workspace = workspace.first().map_or(&mut [][..], |workspace| {
            assert!(!regions.iter().any(|region| region.overlaps(workspace)));
            // SAFETY: no tensor shares it, and a program keeps its hands off what it has queued.
            unsafe { workspace.bytes_mut() }
        });
        self.operation.run(&mut Tensors { planned: self, regions }, workspace)
    }
}

struct Tensors<'a> {
    planned: &'a Planned,
    regions: &'a [Region],
}

impl Tensors<'_> {
    fn region(&self, tensor: usize) -> Option<&Region> {
        self.planned.region(tensor, self.regions)
    }
}

impl Memory for Tensors<'_> {
    fn address(&self, tensor: usize) -> usize {
        self.region(tensor).map_or(0, Region::address)
    }

    fn lend<'a>(
        &'a mut self,
        read: &'a [usize],
        written: &'a [usize],
    ) -> (impl Iterator<Item = &'a [u8]>, impl Iterator<Item = &'a mut [u8]>) {
        let this = &*self;
        let regions = move |tensors: &'a [usize]| tensors.iter().map(move |&t| this.region(t));
        for (index, own) in regions(written).enumerate() {
            let mut others = regions(read).chain(regions(&written[..index])).flatten();
            assert!(!own.is_some_and(|own| others.any(|other| own.overlaps(other))));
        }
        // SAFETY: what is written overlaps nothing else of this loan, which excludes any other by
        // borrowing `self`. A program keeps its hands off the memory of work that it has queued.
        unsafe {
            (
                regions(read).map(|region| region.map_or(&[][..], |region| region.bytes())),
                regions(written).map(|region| region.map_or(&mut [][..], |r| r.bytes_mut())),
            )
        }
    }
}
