;; SPDX-License-Identifier: MIT
;; The parts of Guile that depend on its collector. No line of the output may have a false value.
(use-modules (ice-9 threads) (ice-9 weak-vector) (srfi srfi-1))

(define (show name value) (format #t "~a ~a~%" name value))

;; Not a tail call, so the pairs are on the VM stack, which a mark procedure scans.
(define (sum-deeply depth innermost)
  (if (zero? depth)
      (innermost)
      (let ((pair (cons (* depth 1.5) (number->string depth))))
        (+ (sum-deeply (- depth 1) innermost) (car pair) (string-length (cdr pair))))))

(define (factorial n) (fold * 1 (iota n 1)))

;; Each thread waits for the next, since that procedure of Guile 3.0.8 can loop for ever, even on
;; libgc, while several threads run Scheme code.
(define (sum-in-threads count)
  (if (zero? count)
      (begin (gc) (modulo (factorial 9000) 1000003))
      (join-thread
       (call-with-new-thread
        (lambda ()
          (usleep 100000)
          (sum-deeply (* 20000 count) (lambda () (sum-in-threads (- count 1)))))))))

(show 'threads (sum-in-threads 4))

(let ((by-key (make-weak-key-hash-table)) (by-value (make-weak-value-hash-table))
      (vector (make-weak-vector 20000 #f)) (guardian (make-guardian)) (kept '()))
  (do ((i 0 (+ i 1))) ((= i 20000))
    (let ((object (list i)))
      (hashq-set! by-key object i)
      (hashv-set! by-value i object)
      (weak-vector-set! vector i object)
      (guardian (list i))
      (when (zero? (modulo i 10)) (set! kept (cons object kept)))))
  (gc) (gc)
  (show 'kept (every (lambda (object)
                       (and (eqv? (hashq-ref by-key object) (car object))
                            (eq? (hashv-ref by-value (car object)) object)
                            (eq? (weak-vector-ref vector (car object)) object)))
                     kept))
  (show 'dropped (< (hash-fold (lambda (key value count) (+ count 1)) 0 by-key) 4000))
  (show 'guarded (let loop ((count 0) (tries 0))
                   (cond ((guardian) (loop (+ count 1) tries))
                         ((or (> count 15000) (= tries 100)) (> count 15000))
                         (else (gc) (usleep 10000) (loop count (+ tries 1)))))))

(show 'symbols (every (lambda (i)
                        (let ((name (number->string i 36)))
                          (eq? (string->symbol name) (string->symbol (string-copy name)))))
                      (iota 100000)))

(show 'continuations
      (let ((saved (map (lambda (i)
                          (call-with-prompt 'tag
                            (lambda () (let ((data (iota i))) (+ (abort-to-prompt 'tag) (length data))))
                            (lambda (continuation) continuation)))
                        (iota 500))))
        (gc)
        (apply + (map (lambda (continuation) (continuation 1)) saved))))
