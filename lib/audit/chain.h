/* Checking the links, signatures and receipts of a run's entries, in the order of the state. */
#pragma once
#include "audit/findings.h"

typedef enum fl_code fl_entry_visitor(void *context, struct fl_error *err);

/* Call `visit` for each entry once it has passed its checks. A fault is FL_EDATA. */
enum fl_code fl_chain_check(struct fl_findings *findings, fl_entry_visitor *visit, void *context,
			    struct fl_error *err) FL_MUST_USE;
