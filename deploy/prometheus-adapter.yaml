# Values for the prometheus-adapter chart. They give the autoscaler each pod's mean wait in seconds.
rules:
  custom:
    - seriesQuery: 'despina_queue_seconds_sum{namespace!="",pod!=""}'
      resources:
        overrides:
          namespace: {resource: namespace}
          pod: {resource: pod}
      name: {matches: ".*", as: despina_mean_queue_seconds}
      # An idle pod gives 0, where a plain quotient would give NaN.
      metricsQuery: >-
        sum by (<<.GroupBy>>) (rate(despina_queue_seconds_sum{<<.LabelMatchers>>}[1m]))
        / clamp_min(sum by (<<.GroupBy>>) (rate(despina_queue_seconds_count{<<.LabelMatchers>>}[1m])), 0.001)
