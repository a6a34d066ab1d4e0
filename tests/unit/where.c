#include "unit.h"

#include "base/text.h"
#include "record/where.h"

static const struct fl_key keys[] = { { "id", FL_ID_ALIASES }, { 0 } };

static const struct {
	const char *condition, *passes, *fails;
} examples[] = {
	{ "samples>=100", "1e2", "99.5" },
	{ " samples > 9 ", "10", "9" },
	{ "samples<10", "9", "many" },
	{ "samples<=10", "10.0", NULL },
	{ "samples=12", "12.0", "12a" },
	{ "samples!=12", NULL, "12.0" },
	{ "memory>1.2", "1,5", "1,1" },
	{ "id=007", "007", "7" },
	{ "Client ID = 007", "007", "7" },
	{ "id<10", "9", "10" },
	{ "imei=9007199254740993", "9007199254740993", "9007199254740992" },
	{ "role==learner", "learner", "Learner" },
	{ "site=St. Mary's", "St. Mary's", "St." },
	{ "site=\"1\"", "1", "1.0" },
	{ "site=Trinidad and Tobago", "Trinidad and Tobago", NULL },
	{ "version>v1.9", "v1.10", "v1.8" },
	{ "site=", NULL, "a" },
	{ "site!=", "a", NULL },
	{ "role~^(a|b)[0-9]$", "b7", "c7" },
	{ "role~.*", "a", NULL },
};

static void each_condition_passes_one_value_and_fails_another(void **state)
{
	for (size_t i = 0; i < FL_COUNT(examples); i++) {
		struct fl_condition condition;
		struct fl_error err;

		assert_ok(fl_condition_parse(&condition, examples[i].condition, keys, &err), &err);
		if (!fl_condition_test(&condition, examples[i].passes) ||
		    fl_condition_test(&condition, examples[i].fails))
			fail_msg("%s", examples[i].condition);
		fl_condition_free(&condition);
	}
}

static void a_mistaken_condition_is_a_usage_error(void **state)
{
	static const char *const mistakes[] = {
		"",    "role",	"=a",	    "a!b",	   "a=>1",     "a<>1",	"a>",
		"a~(", "a=\"b", "a=\"b\"c", "a=1 and b=2", "a>1 || b", "a='b'",
	};

	for (size_t i = 0; i < FL_COUNT(mistakes); i++) {
		struct fl_condition condition;
		struct fl_error err;

		assert_int_equal(fl_condition_parse(&condition, mistakes[i], keys, &err),
				 FL_EUSAGE);
		assert_true(fl_text_starts(err.message, "--where '"));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(each_condition_passes_one_value_and_fails_another),
		cmocka_unit_test(a_mistaken_condition_is_a_usage_error),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
