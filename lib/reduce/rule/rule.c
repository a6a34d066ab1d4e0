#include "reduce/rule/rule.h"

#include <math.h>

enum fl_code fl_rule_accepts(const struct fl_rule *rule, enum fl_dtype dtype, struct fl_error *err)
{
	if (fl_dtype_is_opaque(dtype))
		return fl_fail(err, FL_EDATA,
			       "type %s can only be copied; leave it out with --except",
			       fl_dtype_name(dtype));
	if (rule->traits & FL_RULE_BITWISE && fl_dtype_is_float(dtype))
		return fl_fail(err, FL_EDATA, "the rule \"%s\" is for integers, not %s", rule->name,
			       fl_dtype_name(dtype));
	return FL_OK;
}

enum fl_code fl_method_check(const struct fl_method *method, struct fl_error *err)
{
	if (!(method->trim >= 0 && method->trim < 0.5))
		return fl_fail(err, FL_EUSAGE, "a trim of %g: it must be from 0 to under 0.5",
			       method->trim);
	if (method->hostile > FL_INPUTS_MAX || method->keep > FL_INPUTS_MAX)
		return fl_fail(err, FL_EUSAGE, "there are at most %d inputs", FL_INPUTS_MAX);
	return FL_OK;
}

size_t fl_method_least_inputs(const struct fl_method *method)
{
	return method->rule->least_inputs ? method->rule->least_inputs(method) : 1;
}

void fl_warn_of_weak_defence(const struct fl_method *method, size_t n,
			     const struct fl_observer *observer)
{
	if (method->rule->choose && method->hostile > 0 && n < 2 * method->hostile + 3)
		fl_warn(observer,
			"--hostile %zu: %s withstands that only among %zu inputs or more, and has %zu",
			method->hostile, method->rule->name, 2 * method->hostile + 3, n);
	if (method->rule->traits & FL_RULE_TAKES_TRIM && method->trim > 0 &&
	    method->trim * (double)n < 1)
		fl_warn(observer,
			"--trim %g: that trims nothing from %zu inputs, so this is their plain mean",
			method->trim, n);
}

enum fl_code fl_weights_check(const struct fl_rule *rule, const double *weights, size_t count,
			      struct fl_error *err)
{
	bool any_positive = false;

	for (size_t i = 0; i < count; i++) {
		if (!isfinite(weights[i]) || weights[i] < 0)
			return fl_fail(err, FL_EDATA, "the weight %g is %s", weights[i],
				       weights[i] < 0 ? "negative" : "not finite");
		any_positive |= weights[i] > 0;
	}
	if (!any_positive && rule->traits & FL_RULE_WEIGHTED)
		return fl_fail(err, FL_EDATA, "all weights are zero");
	return FL_OK;
}
