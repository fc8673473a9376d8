//! PostgreSQL's calling convention. pgrx's wrappers would cost as much as a generator's whole call,
//! and take all text for UTF-8.

use distid_logic::time::Micros;
use pgrx::pg_sys::{self, Datum, FunctionCallInfo};
use pgrx::{IntoDatum, varlena};

use super::clock;

/// The arguments of a running STRICT function.
#[derive(Clone, Copy)]
pub struct Call(FunctionCallInfo);

impl Call {
    /// # Safety
    /// `info` must be the running call's, and each argument must be read as its declared type.
    #[inline]
    pub unsafe fn new(info: FunctionCallInfo) -> Self {
        Self(info)
    }

    #[inline]
    pub fn has(self, index: usize) -> bool {
        // SAFETY: the call is running.
        index < unsafe { (*self.0).nargs } as usize
    }

    #[inline]
    fn argument(self, index: usize) -> Datum {
        // SAFETY: the arguments follow the header, and the function is declared with this one.
        unsafe {
            (*(&raw const (*self.0).args)
                .cast::<pg_sys::NullableDatum>()
                .add(index))
            .value
        }
    }

    /// A bigint, or a timestamptz.
    #[inline]
    pub fn bigint(self, index: usize) -> i64 {
        self.argument(index).value() as i64
    }

    pub fn boolean(self, index: usize) -> bool {
        self.argument(index).value() != 0
    }

    pub fn oid(self, index: usize) -> pg_sys::Oid {
        (self.argument(index).value() as u32).into()
    }

    pub fn uuid(self, index: usize) -> [u8; 16] {
        // SAFETY: a uuid is passed as a pointer to its bytes.
        unsafe { *self.argument(index).cast_mut_ptr() }
    }

    /// A text argument's bytes, if they are there to be read without PostgreSQL's help.
    #[inline]
    pub fn plain_text(&self, index: usize) -> Option<&[u8]> {
        let text = self.argument(index).cast_mut_ptr::<pg_sys::varlena>();
        // SAFETY: the argument is a varlena that lives as long as the call.
        unsafe {
            let plain = !varlena::varatt_is_1b_e(text) && !varlena::varatt_is_4b_c(text);
            plain.then(|| varlena::varlena_to_byte_slice(text))
        }
    }

    /// A text argument's bytes, in the database's encoding.
    pub fn text(&self, index: usize) -> &[u8] {
        let text = self.argument(index).cast_mut_ptr();
        // SAFETY: as above; a detoasted copy lives in the call's memory context.
        unsafe { varlena::varlena_to_byte_slice(pg_sys::pg_detoast_datum_packed(text)) }
    }

    /// Whether the query spells out this argument. A parameter does not count: PL/pgSQL keeps a
    /// call site while its variables change.
    pub fn is_constant(self, index: usize) -> bool {
        // SAFETY: `fn_expr` is null or the node of this call, whose arguments include `index`.
        unsafe {
            let node = (*(*self.0).flinfo).fn_expr;
            pgrx::is_a(node, pg_sys::NodeTag::T_FuncExpr) && {
                let argument =
                    pg_sys::list_nth((*node.cast::<pg_sys::FuncExpr>()).args, index as i32);
                pgrx::is_a(argument.cast(), pg_sys::NodeTag::T_Const)
            }
        }
    }

    pub fn nullable(self, value: Option<impl IntoDatum>) -> Datum {
        // SAFETY: the call is running.
        value
            .into_datum()
            .unwrap_or_else(|| unsafe { pgrx::pg_return_null(self.0) })
    }

    /// What [`Self::remember`] stored at this place in the query. A function must use one type.
    #[inline]
    pub fn remembered<T>(&self) -> Option<&T> {
        // SAFETY: `fn_extra` is null or was set by `remember`.
        unsafe { (*(*self.0).flinfo).fn_extra.cast::<T>().as_ref() }
    }

    pub fn remember<T: Copy>(&mut self, value: T) {
        // SAFETY: the memory lives as long as `flinfo`, and a `Copy` value needs no drop.
        unsafe {
            let function = &mut *(*self.0).flinfo;
            if function.fn_extra.is_null() {
                function.fn_extra = pg_sys::MemoryContextAlloc(function.fn_mcxt, size_of::<T>());
            }
            function.fn_extra.cast::<T>().write(value);
        }
    }

    /// The one row of a table function, without the machinery for returning a set.
    pub fn row<const N: usize>(self, columns: [Option<Datum>; N]) -> Datum {
        let mut nulls = columns.map(|column| column.is_none());
        let mut values = columns.map(|column| column.unwrap_or(Datum::from(0)));
        // SAFETY: the function is declared with these `N` columns.
        unsafe {
            let mut shape = std::ptr::null_mut();
            pg_sys::get_call_result_type(self.0, std::ptr::null_mut(), &mut shape);
            assert_eq!(
                (*shape).natts as usize,
                N,
                "the library does not match the extension's SQL"
            );
            let row = pg_sys::heap_form_tuple(
                pg_sys::BlessTupleDesc(shape),
                values.as_mut_ptr(),
                nulls.as_mut_ptr(),
            );
            pg_sys::HeapTupleHeaderGetDatum((*row).t_data)
        }
    }
}

/// A value of a fixed-length type that is passed by reference, such as uuid or macaddr.
#[inline]
pub fn by_reference<const N: usize>(bytes: [u8; N]) -> Datum {
    // SAFETY: writes the `N` bytes that were just allocated.
    unsafe {
        let copy = pg_sys::palloc(N).cast::<[u8; N]>();
        copy.write(bytes);
        Datum::from(copy)
    }
}

pub fn timestamp(moment: Option<Micros>) -> Option<Datum> {
    moment.map(|moment| clock::to_timestamp(moment).into())
}

pub fn interval(span: Micros) -> Option<Datum> {
    pgrx::datum::Interval::new(0, 0, span).ok().into_datum()
}

/// Exports `$name` to SQL. `$quick` is tried first, outside pgrx's guard, so it must neither
/// panic nor call what can raise an error. `$full` gives a datum or an error of ours.
macro_rules! sql_function {
    ($name:ident, $(quick: $quick:expr,)? full: $full:expr) => {
        const _: () = {
            use pgrx::pg_sys::{self, Datum};
            use $crate::pg::call::Call;

            #[unsafe(export_name = concat!("pg_finfo_", stringify!($name)))]
            extern "C" fn info() -> &'static pg_sys::Pg_finfo_record {
                &pg_sys::Pg_finfo_record { api_version: 1 }
            }

            #[inline(never)]
            fn guarded(call: Call) -> Datum {
                let full: fn(Call) -> distid_logic::error::Result<Datum> = $full;
                let body = || full(call).map_err(|error| $crate::pg::report::Report::of(&error));
                // SAFETY: nothing between here and PostgreSQL has a destructor for an error to skip.
                unsafe {
                    pg_sys::panic::pgrx_extern_c_guard(body).unwrap_or_else(|report| report.raise())
                }
            }

            #[unsafe(export_name = stringify!($name))]
            unsafe extern "C-unwind" fn entry(info: pg_sys::FunctionCallInfo) -> Datum {
                // SAFETY: PostgreSQL calls this as the extension's SQL declares it.
                let call = unsafe { Call::new(info) };
                $(
                    let quick: fn(Call) -> Option<i64> = $quick;
                    if let Some(value) = quick(call) {
                        return Datum::from(value);
                    }
                )?
                guarded(call)
            }
        };
    };
}
pub(crate) use sql_function;
