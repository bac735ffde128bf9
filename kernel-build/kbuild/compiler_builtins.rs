// SPDX-License-Identifier: GPL-2.0-only

//! Empty on purpose: see `Makefile.rules`.

#![feature(compiler_builtins)]
#![compiler_builtins]
#![no_builtins]
#![no_std]
