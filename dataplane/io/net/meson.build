sources += files(
  'address.c',
  'http_client.c',
  'http_limit.c',
  'http_post.c',
  'http_server.c',
  'loop.c',
  'socket.c',
)
deps += [dependency('libevent'), dependency('libevent_openssl'), dependency('openssl')]
