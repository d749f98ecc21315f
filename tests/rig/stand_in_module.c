// A module with the two commands of Redis 8's own modules that the agent knows of. It loads only in cluster mode,
// where RediSearch has more settings. It has a search index while /data/has-index exists.
#include <stddef.h>
#include <unistd.h>

typedef int Command(void *context, void **arguments, int count);

static const int CLUSTER_FLAG = 1 << 5;
static int (*reply_with_array)(void *context, long length);
static int (*reply_with_text)(void *context, const char *text);

static int list_indexes(void *context, void **arguments, int count) {
  (void)arguments, (void)count;
  int has_index = access("/data/has-index", F_OK) == 0;
  reply_with_array(context, has_index);
  return has_index ? reply_with_text(context, "products") : 0;
}

static int refresh(void *context, void **arguments, int count) {
  (void)arguments, (void)count;
  return reply_with_text(context, "OK");
}

int RedisModule_OnLoad(void *context) {
  int (*get_api)(const char *name, void *function) = *(void **)context;
  void (*set_name)(void *, const char *, int, int);
  int (*get_flags)(void *);
  int (*create_command)(void *, const char *, Command *, const char *, int, int, int);
  void *(*get_command)(void *, const char *);
  int (*set_categories)(void *, const char *) = NULL; // Redis 7.0 lacks it.
  get_api("RedisModule_SetModuleAttribs", &set_name);
  get_api("RedisModule_GetContextFlags", &get_flags);
  get_api("RedisModule_CreateCommand", &create_command);
  get_api("RedisModule_GetCommand", &get_command);
  get_api("RedisModule_SetCommandACLCategories", &set_categories);
  get_api("RedisModule_ReplyWithArray", &reply_with_array);
  get_api("RedisModule_ReplyWithSimpleString", &reply_with_text);

  set_name(context, "stand-in", 1, 1);
  return !(get_flags(context) & CLUSTER_FLAG) || create_command(context, "FT._LIST", list_indexes, "readonly", 0, 0, 0) ||
         (set_categories && set_categories(get_command(context, "FT._LIST"), "admin")) ||
         create_command(context, "timeseries.REFRESHCLUSTER", refresh, "readonly", 0, 0, 0);
}
