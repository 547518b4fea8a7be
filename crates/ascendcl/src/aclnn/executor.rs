//! `aclOpExecutor`: a planned operator with the addresses of its tensors, and the two phases.

use std::ffi::c_void;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, LazyLock};

use arrayvec::ArrayVec;
use despina_device::{Job, Region, is_strict, memory};
use despina_nn::{Host, MAX_TENSORS, Operation};
use despina_tensor::{ALIGNMENT, Context as _, Error, ErrorKind};
use parking_lot::Mutex;

use super::arrays::List;
use super::dumped::Dumped;
use super::parameter::Call;
use super::run::Planned;
use super::tensor::AclTensor;
use crate::boundary::{Address, Argument, Out, export, guard};
use crate::dump::{Dumps, Work};
use crate::failure::{Code, Failure, Result, failure, require};
use crate::handle::{Handle, Object};
use crate::runtime::{Context, LaunchStream};

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    Input,
    Output,
    Both,
}

/// Where one of an executor's tensors is. The `aclTensor` itself may be gone.
pub struct Binding {
    pub tensor: usize,
    pub role: Role,
    pub data: usize,
    /// In bytes.
    pub offset: usize,
}

impl Binding {
    /// That of the first element, or zero if the tensor has no memory yet.
    fn address(&self) -> usize {
        if self.data == 0 { 0 } else { self.data.saturating_add(self.offset) }
    }
}

struct Executor {
    /// The name of the second phase.
    call: &'static str,
    planned: Arc<Planned>,
    bindings: Mutex<Vec<Binding>>,
    repeatable: AtomicBool,
}

impl Object for Executor {
    const NAME: &str = "aclOpExecutor";
}

/// Boxed, so that the first phase is compiled once for all operators.
pub type Build<'a> = Box<dyn FnOnce(&mut Call) -> despina::Result<()> + 'a>;

/// The first phase.
pub fn plan(
    call: &'static str,
    size: Out<u64>,
    executor: Out<*mut c_void>,
    build: Build,
) -> Result {
    static HOST: LazyLock<despina::Result<Host>> = LazyLock::new(|| despina_nn::host(0));
    let mut bindings = Vec::new();
    let operation =
        Operation::new(HOST.clone()?, |graph| build(&mut Call { graph, bindings: &mut bindings }));
    let operation = operation.map_err(refusal)?;
    let address = |tensor: usize| {
        let own = &bindings[tensor];
        let uses = bindings.iter().filter(|other| other.tensor == own.tensor);
        // Wherever it is put later, a tensor that is given twice will overlap itself.
        if own.data == 0 && uses.count() > 1 { ALIGNMENT } else { own.address() }
    };
    size.set(operation.workspace_size(address) as u64)?;
    let (planned, bindings) = (Arc::new(Planned::new(operation)), Mutex::new(bindings));
    let repeatable = AtomicBool::new(false);
    executor.set(Handle::new(Executor { call, planned, bindings, repeatable }).as_ptr())
}

/// Whatever the engine refuses here, the arguments are the cause.
fn refusal(error: Error) -> Failure {
    let internal = error.kind() == ErrorKind::Internal;
    let code = if internal { Code::InternalError } else { Code::InvalidParam };
    Failure { code, message: error.to_string() }
}

/// The second phase. It allocates only for a mistake or a dump. An error leaves the executor alive.
pub fn launch(
    call: &'static str,
    workspace: *mut c_void,
    size: u64,
    executor: *const c_void,
    stream: *const c_void,
) -> i32 {
    guard::<()>(call, || {
        let executor = Handle::<Executor>::find(executor.addr(), "executor")?;
        require!(executor.call == call, InvalidParam, "executor was made for {}", executor.call);
        // SAFETY: a handle is never followed.
        let stream = unsafe { LaunchStream::read(stream, "stream") }?;
        let mut regions = Regions::new();
        executor.locate(Address(workspace.expose_provenance()), size as usize, &mut regions)?;
        if !executor.repeatable.load(Relaxed) {
            executor.destroy()?;
        }
        let (dumps, planned) = (Dumps::of(Work::SingleOperator), executor.planned.clone());
        let job: Arc<dyn Job> = if dumps.0.is_empty() {
            planned
        } else {
            let roles = executor.bindings.lock().iter().map(|binding| binding.role).collect();
            let place = [Context::current()?.device as u32, stream.id()];
            Arc::new(Dumped { call, planned, roles, dumps: dumps.clone(), place })
        };
        stream.launch(call, job, regions.drain(..))?;
        dumps.await_launch(&stream);
        Ok(())
    })
}

type Regions = ArrayVec<Region, { MAX_TENSORS + 1 }>;

impl Executor {
    /// Lists the memory of a run, as [`Planned`] expects it.
    fn locate(&self, workspace: Address, size: usize, regions: &mut Regions) -> Result {
        let (operation, bindings) = (&self.planned.operation, self.bindings.lock());
        let tensors =
            operation.tensors().zip(&*bindings).filter(|((_, view), _)| view.extent() > 0);
        for ((name, view), binding) in tensors.clone() {
            require!(binding.data != 0, NullPointer, "the data of {name} is a null pointer");
            regions.push(memory::device(binding.address(), view.extent()).context(|| name)?);
        }
        let needed = operation.workspace_size(|tensor| bindings[tensor].address());
        require!(
            size >= needed,
            InvalidParam,
            "workspaceSize is {size}, and {needed} bytes are needed"
        );
        if needed > 0 {
            let workspace = memory::device(workspace.not_null("workspace")?, needed);
            let workspace = workspace.context(|| "workspace")?;
            let shared = tensors.zip(&*regions).find(|(_, region)| region.overlaps(&workspace));
            regions.push(match shared {
                None => workspace,
                // An NPU needs no workspace for many operators, and so forgives this. ggml does it.
                Some((((name, _), _), _)) => {
                    require!(!is_strict(), InvalidParam, "workspace overlaps {name}");
                    memory::scratch(needed)?
                }
            });
        }
        Ok(())
    }

    /// Moves a tensor that the first phase was given in a role. Only if it was given more than
    /// once does `index`, which counts the tensors of that role, choose the place.
    fn rebind(
        &self,
        role: Role,
        index: usize,
        tensor: &Handle<AclTensor>,
        data: Address,
    ) -> Result {
        let mut bindings = self.bindings.lock();
        let plays = |own: Role| own == role || own == Role::Both || role == Role::Both;
        let places = bindings.iter_mut().filter(|binding| plays(binding.role)).enumerate();
        let own = places.filter(|(_, binding)| binding.tensor == tensor.id());
        let Some((_, binding)) = own.min_by_key(|(place, _)| place.abs_diff(index)) else {
            let role = match role {
                Role::Input => "an input",
                Role::Output => "an output",
                Role::Both => "a tensor",
            };
            return Err(failure!(InvalidParam, "tensor is not {role} of this {}", self.call));
        };
        binding.data = data.0;
        tensor.data.store(data.0, Relaxed);
        Ok(())
    }
}

macro_rules! address_setters {
    ($($role:ident: $($single:ident)+, $($listed:ident)+;)*) => {
        export! {$(
            $(fn $single(
                executor: Handle<Executor>,
                index: usize,
                tensor: Handle<AclTensor>,
                addr: Address,
            ) {
                executor.rebind(Role::$role, index, &tensor, addr)
            })+

            $(fn $listed(
                executor: Handle<Executor>,
                irIndex: usize,
                relativeIndex: usize,
                tensors: Handle<List<AclTensor>>,
                addr: Address,
            ) {
                let count = tensors.0.len();
                require!(
                    relativeIndex < count,
                    InvalidParam,
                    "there is no tensor {relativeIndex} among {count}"
                );
                let index = irIndex.saturating_add(relativeIndex);
                executor.rebind(Role::$role, index, &tensors.0[relativeIndex].0, addr)
            })+
        )*}
    };
}

address_setters! {
    Input: aclSetInputTensorAddr AclSetInputTensorAddr,
        aclSetDynamicInputTensorAddr AclSetDynamicInputTensorAddr;
    Output: aclSetOutputTensorAddr AclSetOutputTensorAddr,
        aclSetDynamicOutputTensorAddr AclSetDynamicOutputTensorAddr;
    Both: aclSetTensorAddr AclSetTensorAddr, aclSetDynamicTensorAddr AclSetDynamicTensorAddr;
}

export! {
    fn aclSetAclOpExecutorRepeatable(executor: Handle<Executor>) {
        executor.repeatable.store(true, Relaxed);
        Ok(())
    }

    fn aclDestroyAclOpExecutor(executor: Handle<Executor>) {
        executor.destroy()
    }
}
