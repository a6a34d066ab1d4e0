#include "cli/command_line.h"

#include <ctype.h>
#include <inttypes.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/text.h"
#include "record/source.h"

#define FILE_MAX ((size_t)1 << 20)

/* An option as a user writes it: a letter, or else a name or the start of one. */
struct sought {
	int letter;
	const char *name;
	size_t length;
	const char *longer; /* The first option's name that starts with `name`. */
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

/* The message leaves out all that follows the name, which after --proxy may hold a password. */
static enum fl_code find_name(const struct argp *argp, const char *name, size_t length,
			      const struct argp_option **option, struct fl_error *err)
{
	struct sought sought = { .name = name, .length = length };

	if ((*option = find(argp, &sought)))
		return FL_OK;
	if (sought.longer && length)
		return fl_fail(err, FL_EUSAGE, "--%.*s: no such option; did you mean --%s?",
			       (int)length, name, sought.longer);

	const size_t shown = FL_MIN(length, strspn(name, "abcdefghijklmnopqrstuvwxyz0123456789-_"));

	return fl_fail(err, FL_EUSAGE, "unrecognized option '--%.*s%s'", (int)shown, name,
		       shown < length ? "..." : "");
}

static const struct argp_option *find_letter(const struct argp *argp, char letter)
{
	return find(argp, &(struct sought){ .letter = (unsigned char)letter });
}

static void add_word(struct fl_command_line *line, char *word)
{
	line->words = fl_grow(line->words, &line->word_room, line->word_count + 2, sizeof(word));
	line->words[line->word_count++] = word;
	line->words[line->word_count] = NULL;
}

static void add_given(struct fl_command_line *line, struct fl_given_option given)
{
	line->given = fl_grow(line->given, &line->given_room, line->given_count + 1, sizeof(given));
	line->given[line->given_count++] = given;
}

/* No shell reads the file, so what only a shell would understand must not pass for a value. Above
 * all, a second option must not vanish into the value of the first, unless that is a command. */
static enum fl_code check_value(const char *value, bool is_command, struct fl_error *err)
{
	const char *quote = *value == '"' || *value == '\'' ? strchr(value + 1, *value) : NULL;

	if (quote && !quote[1])
		return fl_fail(err, FL_EUSAGE,
			       "a value runs to the end of its line; drop the quotes");
	if (!is_command && (*value == '$' || fl_text_starts(value, "~/")))
		return fl_fail(err, FL_EUSAGE, "no shell expands %c here; write the value out",
			       *value);
	for (const char *at = value; *at; at++) {
		if (at > value && !isblank((unsigned char)at[-1]))
			continue;
		if (*at == '#' && at > value)
			return fl_fail(err, FL_EUSAGE, "a comment needs a line of its own");
		if (*at == '-' && (at[1] == '-' || isalpha((unsigned char)at[1])) && !is_command)
			return fl_fail(err, FL_EUSAGE, "write one option a line, as --name=value");
	}
	return FL_OK;
}

/* Find the option and the value in a trimmed line of a file. */
static enum fl_code parse_line(const struct argp *argp, const char *text,
			       struct fl_given_option *given, struct fl_error *err)
{
	const bool is_long = fl_text_starts(text, "--");
	const size_t length = is_long ? strcspn(text, "= \t") : 2;

	if (is_long)
		FL_TRY(find_name(argp, text + 2, length - 2, &given->option, err));
	else if (text[0] != '-' || !text[1] || isalpha((unsigned char)text[2]) ||
		 !(given->option = find_letter(argp, text[1])))
		return fl_fail(err, FL_EUSAGE, "not an option; write one a line, as --name=value");
	if (fl_text_is(given->option->name, "options"))
		return fl_fail(err, FL_EUSAGE, "a file of options cannot name another");
	if (fl_text_ends(text, "\\"))
		return fl_fail(err, FL_EUSAGE, "each line stands alone; drop the backslash");

	const char *rest = text + length + strspn(text + length, " \t");

	given->value = *rest == '=' ? rest + 1 + strspn(rest + 1, " \t") : rest;
	if (!given->option->arg && *rest)
		return fl_fail(err, FL_EUSAGE, "%.*s takes no value", (int)length, text);
	if (given->option->arg && !*given->value)
		return fl_fail(err, FL_EUSAGE, "%.*s needs a value", (int)length, text);
	return check_value(given->value, *rest == '=' && fl_text_is(given->option->arg, "CMD"),
			   err);
}

static enum fl_code add_line(struct fl_command_line *line, const struct argp *argp,
			     const struct fl_source *source, const char *text, struct fl_error *err)
{
	struct fl_given_option given;

	FL_TRY(parse_line(argp, text, &given, err));

	const struct argp_option *option = given.option;

	given.word = option->name ? fl_format("--%s%s%s", option->name, option->arg ? "=" : "",
					      given.value) :
				    fl_format("-%c%s", option->key, given.value);
	given.value = given.word + strlen(given.word) - strlen(given.value);
	given.place = fl_format("%s:%" PRIu64, source->name, source->place);
	add_given(line, given);
	add_word(line, given.word);
	return FL_OK;
}

static enum fl_code add_lines(struct fl_command_line *line, const struct argp *argp,
			      struct fl_source *source, struct fl_error *err)
{
	struct fl_line text;

	for (size_t size = 0;;) {
		FL_TRY(fl_source_take(source, &text, err));
		if (!text.text)
			return FL_OK;
		if ((size += text.size + 1) > FILE_MAX)
			return fl_fail(err, FL_EUSAGE, "a file of options holds at most 1 MiB");
		if (fl_line_is_remark(text))
			continue;
		text = fl_line_trim(text);
		text.text[text.size] = '\0';
		FL_TRY(add_line(line, argp, source, text.text, err));
	}
}

static enum fl_code add_file(struct fl_command_line *line, const struct argp *argp,
			     const char *path, struct fl_error *err)
{
	struct fl_source source;
	enum fl_code code = fl_source_open(&source, path, NULL, NULL, err);

	if (code == FL_OK)
		code = add_lines(line, argp, &source, err);
	if (code == FL_EUSAGE || code == FL_EDATA)
		fl_error_prefix(err, "%s:%" PRIu64, source.name, source.place);
	fl_source_close(&source);
	return code;
}

/* Note the options of one word, such as "--out=x" or "-lk3". Then `last` is the last of them, with
 * the value that the word holds, or NULL. getopt reports an unknown letter later. */
static enum fl_code parse_word(struct fl_command_line *line, const struct argp *argp,
			       const char *word, struct fl_given_option *last, struct fl_error *err)
{
	if (word[1] == '-') {
		const size_t length = strcspn(word, "=");

		last->value = word[length] ? word + length + 1 : NULL;
		return find_name(argp, word + 2, length - 2, &last->option, err);
	}
	while (*++word && (last->option = find_letter(argp, *word)) && !last->option->arg &&
	       word[1])
		add_given(line, (struct fl_given_option){ last->option, "" });
	last->value = *word && word[1] ? word + 1 : NULL;
	return FL_OK;
}

enum fl_code fl_command_line_read(struct fl_command_line *line, const struct argp *argp,
				  char **argv, struct fl_error *err)
{
	add_word(line, *argv++);
	while (*argv && !fl_text_is(*argv, "--")) {
		struct fl_given_option given = { 0 };

		if (**argv == '-' && (*argv)[1])
			FL_TRY(parse_word(line, argp, *argv, &given, err));
		else if (getenv("POSIXLY_CORRECT")) /* getopt then stops at the first operand. */
			break;
		add_word(line, *argv++);
		if (!given.option)
			continue;
		if (!given.option->arg)
			given.value = "";
		else if (!given.value && *argv)
			add_word(line, (char *)(given.value = *argv++));
		add_given(line, given);
		if (given.value && fl_text_is(given.option->name, "options"))
			FL_TRY(add_file(line, argp, given.value, err));
	}
	while (*argv)
		add_word(line, *argv++);
	return FL_OK;
}

const char *fl_command_line_value(const struct fl_command_line *line, const char *flag)
{
	for (size_t i = line->given_count; i-- > 0;)
		if (flag[1] == '-' ? fl_text_is(line->given[i].option->name, flag + 2) :
				     line->given[i].option->key == flag[1])
			return line->given[i].value;
	return NULL;
}

const char *fl_command_line_place(const struct fl_command_line *line, const char *word)
{
	for (size_t i = 0; i < line->given_count; i++)
		if (line->given[i].word == word)
			return line->given[i].place;
	return NULL;
}

void fl_command_line_free(struct fl_command_line *line)
{
	for (size_t i = 0; i < line->given_count; i++) {
		free(line->given[i].word);
		free(line->given[i].place);
	}
	free(line->given);
	free(line->words);
}
