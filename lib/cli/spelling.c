#include "cli/spelling.h"

#include <string.h>

#include "cli/cli.h"

/* An option as the command line gives it: a letter, or else a name or the start of one. */
struct sought {
	int letter;
	const char *name;
	size_t length;
	const char *longer; /* A name that starts so. */
};

static bool is_sought(const struct argp_option *option, struct sought *sought)
{
	if (sought->letter)
		return option->key == sought->letter;
	if (!option->name || strncmp(option->name, sought->name, sought->length) != 0)
		return false;
	if (!sought->longer)
		sought->longer = option->name;
	return option->name[sought->length] == '\0';
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as our own tables of options. */
static const struct argp_option *find(const struct argp *argp, struct sought *sought)
{
	const struct argp_option *option = argp->options;

	for (; option && (option->name || option->key || option->doc); option++)
		if (is_sought(option, sought))
			return option;
	option = NULL;
	for (const struct argp_child *child = argp->children; !option && child && child->argp;
	     child++)
		option = find(child->argp, sought);
	return option;
}

/* These two return whether the next word is the option's value. */
static bool check_name(const struct argp *argp, const char *name)
{
	struct sought sought = { .name = name, .length = strcspn(name, "=") };
	const struct argp_option *option = find(argp, &sought);

	if (!option && sought.longer && sought.length)
		fl_cli_usage("--%.*s: no such option; did you mean --%s?", (int)sought.length, name,
			     sought.longer);
	return option && option->arg && !name[sought.length];
}

static bool check_letters(const struct argp *argp, const char *letters)
{
	for (; *letters; letters++) {
		struct sought sought = { .letter = (unsigned char)*letters };
		const struct argp_option *option = find(argp, &sought);

		if (option && option->arg)
			return !letters[1];
	}
	return false;
}

void fl_cli_check_spelling(const struct argp *argp, int argc, char **argv)
{
	for (int i = 1; i < argc && strcmp(argv[i], "--") != 0; i++)
		if (argv[i][0] == '-')
			i += argv[i][1] == '-' ? check_name(argp, argv[i] + 2) :
						 check_letters(argp, argv[i] + 1);
}
