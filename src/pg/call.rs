//! PostgreSQL's calling convention, behind typed functions.
//!
//! `#[pg_extern]` does not serve: its wrapper costs as much as a generator's whole call, it takes
//! all text for UTF-8, and it cannot export the symbols that released schemas name.

use std::cell::Cell;
use std::marker::PhantomData;

use distid_logic::error::{Code, Result};
use pgrx::pg_sys::{self, Datum, FunctionCallInfo, Oid};

use super::local::Local;
use super::types::{Argument, Output, Row};

/// A running function, which can keep a `Site` at each place in a query that calls it.
pub struct Call<Site = ()>(FunctionCallInfo, PhantomData<Site>);

impl<Site: Copy> Call<Site> {
    /// # Safety
    /// `info` must be the running call's, and a function must always use one `Site`.
    #[inline]
    pub unsafe fn new(info: FunctionCallInfo) -> Self {
        Self(info, PhantomData)
    }

    /// # Safety
    /// The function must have passed its [`Signature`], with `T` at `index`.
    #[inline(always)]
    pub unsafe fn argument<T: Argument>(&self, index: usize) -> T {
        // SAFETY: the arguments follow the header, and only optional ones can be missing or null.
        unsafe {
            let all = (&raw const (*self.0).args).cast::<pg_sys::NullableDatum>();
            let absent =
                T::OPTIONAL && (index >= (*self.0).nargs as usize || (*all.add(index)).isnull);
            T::read((!absent).then(|| (*all.add(index)).value))
        }
    }

    #[inline(always)]
    pub fn finish(&self, result: impl Output) -> Datum {
        // SAFETY: the call is running.
        result
            .write()
            .unwrap_or_else(|| unsafe { pgrx::pg_return_null(self.0) })
    }

    /// Whether the query spells out this argument. A parameter does not count: PL/pgSQL keeps a
    /// call site while its variables change.
    pub fn is_constant(&self, index: usize) -> bool {
        // SAFETY: `fn_expr` is null or the node of this call, whose list has `nargs` elements.
        unsafe {
            let node = (*(*self.0).flinfo).fn_expr;
            index < (*self.0).nargs as usize && pgrx::is_a(node, pg_sys::NodeTag::T_FuncExpr) && {
                let argument =
                    pg_sys::list_nth((*node.cast::<pg_sys::FuncExpr>()).args, index as i32);
                pgrx::is_a(argument.cast(), pg_sys::NodeTag::T_Const)
            }
        }
    }

    #[inline]
    pub fn site(&self) -> Option<&Site> {
        // SAFETY: `fn_extra` is null or was set by `set_site`.
        unsafe { (*(*self.0).flinfo).fn_extra.cast::<Site>().as_ref() }
    }

    pub fn set_site(&mut self, value: Site) {
        const { assert!(align_of::<Site>() <= pg_sys::MAXIMUM_ALIGNOF as usize) };
        // SAFETY: the memory lives as long as `flinfo`, and a `Copy` value needs no drop.
        unsafe {
            let function = &mut *(*self.0).flinfo;
            if function.fn_extra.is_null() {
                function.fn_extra = pg_sys::MemoryContextAlloc(function.fn_mcxt, size_of::<Site>());
            }
            function.fn_extra.cast::<Site>().write(value);
        }
    }

    /// See [`row!`].
    pub fn row<const N: usize>(&self, columns: [(Oid, Option<Datum>); N]) -> Result<Row> {
        let mut nulls = columns.map(|(_, datum)| datum.is_none());
        let mut values = columns.map(|(_, datum)| datum.unwrap_or(Datum::null()));
        // SAFETY: the row is formed only if the function is declared with these columns.
        unsafe {
            let mut shape = std::ptr::null_mut();
            pg_sys::get_call_result_type(self.0, std::ptr::null_mut(), &mut shape);
            let declared = (!shape.is_null()).then(|| pgrx::PgTupleDesc::from_pg_unchecked(shape));
            let types = columns.map(|(kind, _)| kind);
            require_match(
                declared.is_some_and(|shape| shape.iter().map(|column| column.atttypid).eq(types)),
            )?;
            let row = pg_sys::heap_form_tuple(
                pg_sys::BlessTupleDesc(shape),
                values.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
            Ok(Row(pg_sys::HeapTupleHeaderGetDatum((*row).t_data)))
        }
    }

    #[inline(always)]
    fn function(&self) -> Oid {
        // SAFETY: a call from SQL has its `flinfo`.
        unsafe { (*(*self.0).flinfo).fn_oid }
    }
}

pub fn column<T: Output>(value: T) -> (Oid, Option<Datum>) {
    (T::TYPE, value.write())
}

/// The one row of a table function, without the machinery for returning a set.
macro_rules! row {
    ($call:expr, $($column:expr),+ $(,)?) => {
        $call.row([$($crate::pg::call::column($column)),+])
    };
}
pub(crate) use row;

fn require_match(matches: bool) -> Result<()> {
    matches.then_some(()).ok_or_else(|| {
        Code::NotReady.error(
            "distid's library does not match the declaration of this function",
            "The types of its arguments or of its result differ.",
            "Install the library and its scripts together, and run ALTER EXTENSION distid UPDATE.",
        )
    })
}

/// The types that Rust reads and writes, which are compared with the catalog at the first call.
pub struct Signature {
    arguments: &'static [(Oid, bool)],
    result: Oid,
    /// The SQL functions that have passed. Two, since overloads share a symbol.
    passed: Local<Cell<[Oid; 2]>>,
}

impl Signature {
    pub const fn new(arguments: &'static [(Oid, bool)], result: Oid) -> Self {
        Self {
            arguments,
            result,
            passed: Local::new(Cell::new([Oid::INVALID; 2])),
        }
    }

    #[inline(always)]
    pub fn has_passed<Site: Copy>(&self, call: &Call<Site>) -> bool {
        self.passed.get().contains(&call.function())
    }

    pub fn check<Site: Copy>(&self, call: &Call<Site>) -> Result<()> {
        if self.has_passed(call) {
            return Ok(());
        }
        let (function, mut types, mut count) = (call.function(), std::ptr::null_mut(), 0);
        // SAFETY: catalog lookups, of which the first allocates an array of `count` types.
        let (result, declared, strict) = unsafe {
            let result = pg_sys::get_func_signature(function, &mut types, &mut count);
            (
                result,
                std::slice::from_raw_parts(types, count as usize),
                pg_sys::func_strict(function),
            )
        };
        let fits = |(at, &(kind, optional))| match declared.get::<usize>(at) {
            Some(&declared) => declared == kind && (strict || optional),
            None => optional,
        };
        let arguments_fit =
            declared.len() <= self.arguments.len() && self.arguments.iter().enumerate().all(fits);
        require_match(result == self.result && arguments_fit)?;
        self.passed.set([function, self.passed.get()[0]]);
        Ok(())
    }
}

/// Exports `$name` to SQL. `$quick` gives an `Option` and is tried first, outside pgrx's guard, so
/// it must not panic, and must hold nothing to drop where PostgreSQL can raise an error.
/// `$full` gives a `Result`.
macro_rules! sql_function {
    ($name:ident($call:ident: $call_type:ty $(, $argument:ident: $kind:ty)*) -> $result:ty,
     $(quick: $quick:expr,)? full: $full:expr) => {
        #[allow(unused_variables, unused_mut, clippy::too_many_arguments, reason = "SQL dictates them")]
        const _: () = {
            use pgrx::pg_sys;
            use $crate::pg::{call, report, types};

            static SIGNATURE: call::Signature = call::Signature::new(
                &[$((<$kind as types::Argument>::TYPE, <$kind as types::Argument>::OPTIONAL)),*],
                <$result as types::Output>::TYPE,
            );

            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name)))]
            extern "C" fn info() -> &'static pg_sys::Pg_finfo_record {
                &pg_sys::Pg_finfo_record { api_version: 1 }
            }

            #[inline(always)]
            fn quick($call: &$call_type $(, $argument: $kind)*) -> Option<$result> {
                None $(.or_else(#[inline(always)] || $quick))?
            }

            fn full($call: &mut $call_type $(, $argument: $kind)*) -> distid_logic::error::Result<$result> {
                $full
            }

            #[inline(never)]
            fn guarded(mut call: $call_type) -> pg_sys::Datum {
                let mut body = || {
                    SIGNATURE.check(&call)?;
                    let mut index = 0..;
                    // SAFETY: the signature has passed.
                    $(let $argument: $kind = unsafe { call.argument(index.next().unwrap_or(0)) };)*
                    full(&mut call $(, $argument)*).map(|result| call.finish(result))
                };
                let body = || body().map_err(|error| report::Report::of(&error));
                // SAFETY: nothing between here and PostgreSQL has a destructor for an error to skip.
                unsafe { pg_sys::panic::pgrx_extern_c_guard(body).unwrap_or_else(|report| report.raise()) }
            }

            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C-unwind" fn entry(info: pg_sys::FunctionCallInfo) -> pg_sys::Datum {
                // SAFETY: PostgreSQL is calling, and this is the function's only `Call`.
                let call = unsafe { <$call_type>::new(info) };
                if SIGNATURE.has_passed(&call) {
                    let mut index = 0..;
                    // SAFETY: the signature has passed.
                    $(let $argument: $kind = unsafe { call.argument(index.next().unwrap_or(0)) };)*
                    if let Some(result) = quick(&call $(, $argument)*) {
                        return call.finish(result);
                    }
                }
                guarded(call)
            }
        };
    };
}
pub(crate) use sql_function;
