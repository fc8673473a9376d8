//! Reading and making the planner's nodes. Each pointer must be null or a node of the running plan.

use std::ffi::{CStr, c_void};
use std::ptr::null_mut;

use pgrx::pg_sys::{self, List, Node, NodeTag, Oid};

/// The node as a `T`, which must be the type that `tag` names.
pub unsafe fn cast<'a, T>(node: *mut Node, tag: NodeTag) -> Option<&'a mut T> {
    // SAFETY: the tag says what the node is.
    unsafe { pgrx::is_a(node, tag).then(|| &mut *node.cast()) }
}

pub unsafe fn items<'a>(list: *mut List) -> &'a [*mut Node] {
    const { assert!(size_of::<pg_sys::ListCell>() == size_of::<*mut Node>()) };
    // SAFETY: a list of nodes holds `length` pointers, and the empty list is null.
    unsafe {
        list.as_ref().map_or(&[], |list| {
            std::slice::from_raw_parts(list.elements.cast(), list.length as usize)
        })
    }
}

pub unsafe fn list(nodes: impl IntoIterator<Item = *mut Node>) -> *mut List {
    // SAFETY: appends to a list that nobody else has.
    let append = |list, node: *mut Node| unsafe { pg_sys::lappend(list, node.cast()) };
    nodes.into_iter().fold(null_mut(), append)
}

pub unsafe fn copy(node: *mut Node) -> *mut Node {
    // SAFETY: any node can be copied.
    unsafe { pg_sys::copyObjectImpl(node.cast()).cast() }
}

/// Finds a function by its exact argument types. Unlike the parser, it needs no right on the schema.
pub unsafe fn find_function(schema: Oid, name: &CStr, arguments: &[Oid]) -> Option<Oid> {
    // SAFETY: the keys are those of this cache, and outlive the lookup.
    let oid = unsafe {
        pg_sys::GetSysCacheOid(
            pg_sys::SysCacheIdentifier::PROCNAMEARGSNSP as std::ffi::c_int,
            pg_sys::Anum_pg_proc_oid as i16,
            name.as_ptr().into(),
            pg_sys::buildoidvector(arguments.as_ptr(), arguments.len() as i32).into(),
            schema.into(),
            pg_sys::Datum::null(),
        )
    };
    (oid != Oid::INVALID).then_some(oid)
}

pub unsafe fn call(function: Oid, result: Oid, arguments: *mut List) -> *mut Node {
    let (none, form) = (Oid::INVALID, pg_sys::CoercionForm::COERCE_EXPLICIT_CALL);
    // SAFETY: the caller gives the function's own types.
    unsafe { pg_sys::makeFuncExpr(function, result, arguments, none, none, form).cast() }
}

pub unsafe fn integer(value: i32) -> *mut Node {
    // SAFETY: this is how pg_type describes an int.
    unsafe {
        pg_sys::makeConst(
            pg_sys::INT4OID,
            -1,
            Oid::INVALID,
            4,
            value.into(),
            false,
            true,
        )
        .cast()
    }
}

pub fn earliest_moment() -> *mut Node {
    let (kind, value) = (pg_sys::TIMESTAMPTZOID, pg_sys::TimestampTz::MIN.into());
    // SAFETY: this is how pg_type describes a timestamptz.
    unsafe { pg_sys::makeConst(kind, -1, Oid::INVALID, 8, value, false, true).cast() }
}

pub unsafe fn compare(left: *mut Node, operator: Oid, right: *mut Node) -> *mut Node {
    let (none, left, right) = (Oid::INVALID, left.cast(), right.cast());
    // SAFETY: the caller gives a comparison of the operands' types.
    unsafe {
        let clause =
            pg_sys::make_opclause(operator, pg_sys::BOOLOID, false, left, right, none, none);
        pg_sys::set_opfuncid(clause.cast());
        clause.cast()
    }
}

pub unsafe fn is_not_null(value: *mut Node) -> *mut Node {
    // SAFETY: PostgreSQL's memory context owns the node, whose other fields are rightly zero.
    unsafe {
        let mut test = pgrx::PgBox::<pg_sys::NullTest>::alloc_node(NodeTag::T_NullTest);
        test.arg = value.cast();
        test.nulltesttype = pg_sys::NullTestType::IS_NOT_NULL;
        test.location = -1;
        test.into_pg().cast()
    }
}

/// Whether an expression, or a list of them, calls `function` anywhere.
pub unsafe fn calls(node: *mut Node, mut function: Oid) -> bool {
    #[pgrx::pg_guard]
    unsafe extern "C-unwind" fn walk(node: *mut Node, function: *mut c_void) -> bool {
        // SAFETY: the context is the OID below.
        unsafe {
            cast::<pg_sys::FuncExpr>(node, NodeTag::T_FuncExpr)
                .is_some_and(|call| call.funcid == *function.cast())
                || pg_sys::expression_tree_walker(node, Some(walk), function)
        }
    }
    // SAFETY: the OID outlives the walk.
    unsafe { walk(node, (&raw mut function).cast()) }
}
