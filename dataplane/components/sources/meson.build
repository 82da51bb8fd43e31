sources += files(
  'drpc/collect.c',
  'drpc/mailbox.c',
  'drpc/return.c',
  'drpc/server.c',
  'drpc/spout.c',
  'feed/deal.c',
  'feed/parcel.c',
  'feed/task.c',
  'feed/thread.c',
  'shell/bolt.c',
  'shell/child.c',
  'shell/declare.c',
  'shell/describe.c',
  'shell/process.c',
  'shell/protocol.c',
  'shell/shell.c',
  'shell/spout.c',
  'shell/task_ids.c',
)

# All that can speak to Redis.
plugins += {
  'feeds': {
    'sources': files(
      'devices/device.c',
      'devices/lookup.c',
      'devices/spout.c',
      'redis/client.c',
      'redis/increment.c',
      'redis/ledger.c',
      'redis/push.c',
      'redis/spout.c',
      'redis/writer.c',
      'roster/roster.c',
      'tail/file.c',
      'tail/positions.c',
      'tail/read.c',
      'tail/scan.c',
      'tail/spout.c',
    ),
    'deps': [
      dependency('hiredis'),
      dependency('jansson'),
      dependency('libevent'),
      dependency('openssl'),
    ],
  },
}
