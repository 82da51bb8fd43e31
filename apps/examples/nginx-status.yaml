# Counts the status codes in nginx's access log, per minute of the log's own time. A minute is printed
# once the log has passed it, or at a stop. After a crash, lines may be counted again, never missed.
#   gale run nginx-status.yaml [--set log=FILE_OR_GLOB]
name: nginx-status
parameters: {log: /var/log/nginx/access.log}
spouts:
  log: {type: tail, files: ["${log}"]}
bolts:
  requests:
    type: parse
    from: log
    pattern: '^\S+ \S+ .*? \[(?<time>[^]]+)\] "[^"]*" (?<status>\d{3}) '
    fields: {time: time, status: u16}
    time: time
  counts: {type: aggregate, from: requests, by: [status], window: 1m, compute: {requests: count}}
  out: {type: print, from: counts}
