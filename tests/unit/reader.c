#include "unit.h"

#include <iconv.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "base/random.h"
#include "base/text.h"
#include "record/reader.h"
#include "record/writer.h"

static const struct fl_key keys[] = {
	{ "id", FL_ID_ALIASES },
	{ "samples", FL_SAMPLES_ALIASES, true },
	{ "loss", NULL, true },
	{ 0 },
};

static enum fl_code add_line(void *lines, struct fl_record *record, struct fl_error *err)
{
	for (size_t i = 0; i < record->count; i++) {
		const struct fl_field *field = &record->fields[i];

		assert_true(fl_key_valid(field->key) && *field->value);
		assert_true(fl_utf8_valid(field->value, strlen(field->value)));
		assert_true(fl_record_get(record, field->key) == field->value);
	}
	fl_put_record(lines, record);
	fl_put_end(lines);
	return FL_OK;
}

/* The records as lines, or else "LINE: cause". */
static struct fl_buffer read_encoded(const char *bytes, size_t size, enum fl_input_format format,
				     const char *encoding)
{
	const int fd = memfd_create("input", 0);
	char path[32], *operands[] = { path };
	struct fl_buffer lines = { 0 };
	struct fl_error err;

	assert_int_equal(write(fd, bytes, size), size);
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	if (fl_read_records(&(struct fl_input){ operands, 1, .format = format, .keys = keys,
						.encoding = encoding },
			    add_line, &lines, &err) != FL_OK) {
		assert_int_equal(err.code, FL_EDATA);
		fl_buffer_resize(&lines, 0);
		fl_buffer_add_text(&lines, err.message + strlen(path) + 1);
	}
	close(fd);
	return lines;
}

static struct fl_buffer read_bytes(const char *bytes, size_t size, enum fl_input_format format)
{
	return read_encoded(bytes, size, format, NULL);
}

struct example {
	const char *text;
	size_t size;
	const char *wanted;
	enum fl_input_format format;
};

#define BYTES(text) text, sizeof(text) - 1
#define CLEAN "id=007 samples=1200 loss=0.5\n"

static const struct example readable[] = {
	{ BYTES(""), "" },
	{ BYTES("# only\n\n"), "" },
	{ BYTES("id,samples\n"), "" },
	{ BYTES("\xef\xbb\xbfID=007 Size=1200 loss=0,5 site=\r\n"), CLEAN },
	{ BYTES("id,samples,loss\r007,1200,0.5"), CLEAN },
	{ BYTES(" Client ID \tNum-Examples\tLOSS\n 007\xc2\xa0\t1200\t0,5\t\n\t\t\n"), CLEAN },
	{ BYTES("sep=;\r\ncid;samples;loss\r\n007;1.200;0,5\r\n;;\r\n;;\r\n"), CLEAN },
	{ BYTES(",id,samples,loss\n0,007,1200,0.5\n"), CLEAN },
	{ BYTES("Unnamed: 0,id,samples,loss\n0,007,1200,0.5\n"), CLEAN },
	{ BYTES("#,id,samples,loss\n1,007,1200,0.5\n"), CLEAN },
	{ BYTES("# id,samples,loss\n007,1200,0.5\n"), CLEAN },
	{ BYTES("# id,weight\nid,samples,loss\n# a,\"1\n007,1200,0.5\n"), CLEAN },
	{ BYTES("\"Our\" clients, 2026\nSize,12\n,,\nid,samples,loss\n007,1200,0.5\n"), CLEAN },
	{ BYTES("\"id\", \"samples\", \"loss\"\n\"007\", \"1,200\", \"0.5\"\n"), CLEAN },
	{ BYTES("id;samples;loss\n007;1\xe2\x80\xaf"
		"200;0,5\n"),
	  CLEAN },
	{ BYTES("id|samples|loss\n007|1200|0.5\n\xef\xbb\xbfid|samples|loss\n"), CLEAN },
	{ BYTES("```json\n// one\n[{\"ID\": \"007\",\n\"samples\":1200, \"loss\":0.5, \"a\":null},]\n```"),
	  CLEAN },
	{ BYTES("{\"id\":1}{\"id\":\"\\u00e9\\ud83d\\ude00\",\"x\":1.10}"),
	  "id=1\nid=é😀 x=1.10\n" },
	{ BYTES("[\"a\", 7]\n[8]"), "id=a\nid=7\nid=8\n" },
	{ BYTES("[8]"), "id=8\n" },
	{ BYTES("\xff\xfei\0d\0\r\0\n\0\xe9\0\x3d\xd8\x00\xde"), "id=é😀\n" },
	{ BYTES("\0i\0d\0\n\0a\0\n"), "id=a\n" },
	{ BYTES("id,site\nZo\xeb,\x80\x92\n"), "id=Zoë site=€’\n" },
	{ BYTES("id,Home Town\na,\"x,\"\"y\"\"\r\nz\"\nb,5\" disk\n"),
	  "id=a home_town=\"x,\\\"y\\\"\\nz\"\nid=b home_town=\"5\\\" disk\"\n" },
	{ BYTES("id;gpus;loss\n1,5;0,1;1,5e-3\n"), "id=1,5 gpus=0,1 loss=1.5e-3\n" },
	{ BYTES("id;loss\na;1,234\n"), "id=a loss=1.234\n" },
	{ BYTES("id;loss\na;1.234\nb;0.5\n"), "id=a loss=1.234\nid=b loss=0.5\n" },
	{ BYTES("id\tloss\na\t1.234\nb\t0,5"), "id=a loss=1234\nid=b loss=0.5\n" },
	{ BYTES("id;loss\na;1.234.567,5\nb;1,2,3\n"), "id=a loss=1234567.5\nid=b loss=1,2,3\n" },
	{ BYTES("id,_id\n\"Total\",'tis\n\"#1\",'=1\n"), "id=Total _id='tis\nid=#1 _id=\"=1\"\n" },
	{ BYTES("[::1]:80\n# no\n St. Mary's \n=1+1\n"),
	  "id=[::1]:80\nid=\"St. Mary's\"\nid=\"=1+1\"\n" },
	{ BYTES("Our clients\n\nid\na\n"), "id=a\n" },
	{ BYTES("id\n#1\na,b=c\n"), "id=id\nid=#1\nid=\"a,b=c\"\n", FL_INPUT_IDS },
	{ BYTES("name,n\na,1\n"), "name=a n=1\n", FL_INPUT_CSV },
};

static const struct example refused[] = {
	{ BYTES("id=a\n\nb\n"), "3: \"b\" is not KEY=VALUE" },
	{ BYTES("a\nid=b\n"), "2: \"id=b\" has KEY=VALUE among bare ids" },
	{ BYTES("a\n#1\n"), "2: \"#1\" may be an id or a comment" },
	{ BYTES("a\nb\nid\nc\n"), "1: this looks like data" },
	{ BYTES("a,1\nid,samples\n"), "1: this looks like data" },
	{ BYTES("name,n\na,1\n"), "1: \"name,n\" looks like a table's row" },
	{ BYTES("id samples\na 1\n"), "1: \"id samples\" looks like a header" },
	{ BYTES("id,loss\na,0,5\n"), "2: the row has 3 cells, but the header has 2" },
	{ BYTES("id,loss\n\"a\n\",1\nb\n"), "4: the row has 1 cell, but the header has 2" },
	{ BYTES("id,,loss\na,1,2\n"), "2: column 2 holds \"1\" but has no name" },
	{ BYTES("id,size,samples\n"), "1: \"size\" and \"samples\" both mean samples" },
	{ BYTES("id=a x=1\nid=b X=1 x=2\n"), "2: \"X\" and \"x\" both mean x" },
	{ BYTES("a=1\tb\n2\t3\n"), "1: the key \"a=1\" has =, a quote or a control character",
	  FL_INPUT_TSV },
	{ BYTES("id,Loss (%)\n"), "1: \"Loss (%)\" has a unit" },
	{ BYTES("id,samples\na,1\nTOTAL,1\n"), "3: \"TOTAL\" looks like a row of totals" },
	{ BYTES("id,site\na,x\nid,role\n"), "3: this looks like another header" },
	{ BYTES("id,samples\n#7,1\n"), "2: \"#7\" may be data or a comment" },
	{ BYTES("id,site\na,\"x\nb,y\n"), "2: a quote is not closed" },
	{ BYTES("id,site\na,\"x\"y\n"), "2: text follows a closing quote" },
	{ BYTES("id,samples\na,\"1,200\"\n"),
	  "2: samples: 1,200 is ambiguous; write 1200 or 1.2000" },
	{ BYTES("id;samples\na;1.200\n"), "2: samples: 1.200 is ambiguous" },
	{ BYTES("id;samples\na;1,000\n"), "2: samples: 1,000 is ambiguous" },
	{ BYTES("id,loss\na,1.234\nb,\"0,5\"\n"), "2: loss: 1.234 is ambiguous" },
	{ BYTES("id;loss\na;0.5\nb;0,5\nc;1,234\n"), "4: loss: 1,234 is ambiguous" },
	{ BYTES("id=a samples=1,000\n"), "1: samples: 1,000 is ambiguous" },
	{ BYTES("id\né\n\xe9\n"), "3: the text is not valid UTF-8" },
	{ BYTES("id\n\xe9\n\x81\n"), "3: the text is not valid Windows-1252" },
	{ BYTES("ab\ncd\0"), "2: there is a NUL byte" },
	{ BYTES("\xff\xfe"
		"a\0b"),
	  "1: the text is not valid UTF-16LE" },
	{ BYTES("PK\3\4\24\0"), "1: this is a workbook" },
	{ BYTES("{\"clients\":[{\"id\":1}]}"), "1: the JSON is nested" },
	{ BYTES("[{\"id\":1},\n{\"id\":2}"), "2: the JSON is cut short" },
	{ BYTES("[{\"id\":1}\n{\"id\":2}]"), "2: JSON needs a comma" },
	{ BYTES("{'id': 1}"), "1: JSON needs a key in double quotes" },
	{ BYTES("{\"id\":007}"), "1: id: \"007\" is not a JSON value" },
	{ BYTES("{\"id\":1,\"id\":2}"), "1: the key id is given twice" },
	{ BYTES("{\"id\":\"a\\u0000\"}"), "1: id: a \\u escape is not a character" },
};

static void files_as_people_save_them_read_like_clean_ones(void **state)
{
	for (const struct example *at = readable; at < readable + FL_COUNT(readable); at++) {
		struct fl_buffer got = read_bytes(at->text, at->size, at->format);

		assert_string_equal(fl_buffer_text(&got), at->wanted);
		fl_buffer_free(&got);
	}
}

static void what_is_ambiguous_is_refused_by_line_and_cause(void **state)
{
	for (const struct example *at = refused; at < refused + FL_COUNT(refused); at++) {
		struct fl_buffer got = read_bytes(at->text, at->size, at->format);

		if (!fl_text_starts(fl_buffer_text(&got), at->wanted))
			fail_msg("wanted %s, got %s", at->wanted, fl_buffer_text(&got));
		fl_buffer_free(&got);
	}
}

/* add_line and read_bytes hold the assertions: sound records, or a refusal with a place. */
static void a_damaged_file_gives_sound_records_or_a_refusal(void **state)
{
	static const char bytes[] = "\"',;\t\n\r #=\\{}[]:.01e\xc3\xff";
	struct fl_random random = fl_random_stream(1, 0);

	for (size_t trial = 0; trial < 10000; trial++) {
		const struct example *example = trial % 2 ?
							&readable[trial / 2 % FL_COUNT(readable)] :
							&refused[trial / 2 % FL_COUNT(refused)];
		char text[256];

		memcpy(text, example->text, example->size);
		for (size_t edits = 1 + trial % 3; example->size && edits > 0; edits--)
			text[fl_random_below(&random, example->size)] =
				bytes[fl_random_below(&random, sizeof(bytes))];

		struct fl_buffer got = read_bytes(text, example->size, example->format);

		fl_buffer_free(&got);
	}
}

static void add_awkward_text(struct fl_buffer *text, struct fl_random *random)
{
	static const char *const parts[] = {
		"\"",  "'",	   ",",	  ";",	 "\t",	     "\n",   "\r",
		" ",   "#",	   "=",	  "-",	 "@",	     "\\",   "1",
		"id",  "total",	   "```", "// ", "\033",     "é",    "😀",
		"0.5", "\xc2\x85", "sep", "{",	 "\xc2\xa0", "null", "\xef\xbb\xbf",
	};

	fl_buffer_resize(text, 0);
	for (uint64_t count = 1 + fl_random_below(random, 4); count > 0; count--)
		fl_buffer_add_text(text, parts[fl_random_below(random, FL_COUNT(parts))]);
}

static struct fl_buffer make_records(struct fl_random *random, int count, uint64_t width)
{
	static const char *const names[] = { "id", "site", "note" };
	struct fl_buffer lines = { 0 }, text = { 0 };

	for (int row = 0; row < count; row++) {
		for (size_t i = 0; i < width && i < FL_COUNT(names); i++) {
			add_awkward_text(&text, random);
			if (row == 0 || i == 0 || fl_random_below(random, 4))
				fl_put(&lines, names[i], fl_buffer_text(&text));
		}
		fl_put_end(&lines);
	}
	fl_buffer_free(&text);
	return lines;
}

static void assert_inert(const char *text, enum fl_output_format format)
{
	const char separator = format == FL_FORMAT_TSV ? '\t' : ',';
	const bool is_table = format == FL_FORMAT_TSV || format == FL_FORMAT_CSV;
	bool is_quoted = false;

	for (const char *at = text; *at; at++) {
		const char *cell = at + 1 + (at[1] == '"');

		assert_true((unsigned char)*at >= ' ' || *at == '\n' || *at == separator);
		assert_true(!fl_text_starts(at, "\xc2\x85"));
		is_quoted ^= separator == ',' && *at == '"';
		if (is_table && !is_quoted && (*at == separator || *at == '\n'))
			assert_true(*cell != '=' && *cell != '@');
	}
}

/* The last trials are long, so that every kind of character lies across the end of a read. */
static void what_is_written_is_inert_and_reads_back(void **state)
{
	struct fl_random random = fl_random_stream(2, 0);

	for (int trial = 0; trial < 2000; trial++) {
		struct fl_buffer lines =
			make_records(&random, trial < 1988 ? 4 : 20000, 1 + (uint64_t)trial % 3);
		const struct fl_listing listing = { trial % 4 };
		struct fl_buffer written = { 0 };
		FILE *stream = open_memstream(&written.data, &written.size);
		struct fl_writer *writer = fl_writer_new(stream, &listing);

		fl_writer_put_lines(writer, lines.data);
		fl_writer_close(writer);
		fclose(stream);
		assert_inert(written.data, listing.format);

		struct fl_buffer got = read_bytes(written.data, written.size, FL_INPUT_AUTO);

		assert_string_equal(fl_buffer_text(&got), lines.data);
		fl_buffer_free(&got);
		fl_buffer_free(&written);
		fl_buffer_free(&lines);
	}
}

/* The texts are long, so that characters of each size lie across the end of a read. */
static void text_in_any_encoding_reads_as_it_does_in_utf8(void **state)
{
	static const char *const encodings[] = { "UTF-16", "UTF-32BE", "GB18030", "UTF-7" };
	struct fl_random random = fl_random_stream(3, 0);

	for (size_t i = 0; i < FL_COUNT(encodings); i++) {
		struct fl_buffer lines = make_records(&random, 20000, 3), saved = { 0 };
		size_t left = lines.size, room = 8 * left;
		char *from = lines.data, *to = fl_buffer_reserve(&saved, room);
		iconv_t converter = iconv_open(encodings[i], "UTF-8");

		assert_int_equal(iconv(converter, &from, &left, &to, &room), 0);
		iconv_close(converter);

		struct fl_buffer got = read_encoded(saved.data, (size_t)(to - saved.data),
						    FL_INPUT_AUTO, encodings[i]);

		assert_string_equal(fl_buffer_text(&got), lines.data);
		fl_buffer_free(&got);
		fl_buffer_free(&saved);
		fl_buffer_free(&lines);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(files_as_people_save_them_read_like_clean_ones),
		cmocka_unit_test(what_is_ambiguous_is_refused_by_line_and_cause),
		cmocka_unit_test(a_damaged_file_gives_sound_records_or_a_refusal),
		cmocka_unit_test(what_is_written_is_inert_and_reads_back),
		cmocka_unit_test(text_in_any_encoding_reads_as_it_does_in_utf8),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
