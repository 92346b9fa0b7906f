;; SPDX-License-Identifier: MIT
;; Indexes generated documents by word in a persistent tree and a hash table, of which the oldest
;; entries expire, and sorts the results of queries. index.lisp and index.nix do the same.
(use-modules (srfi srfi-1))

(define document-count 4000)
(define window-size 3000)
(define words-per-document 24)

(define (next-seed seed) (modulo (+ (* seed 48271) 11) 2147483647))

(define (make-document id)
  (let loop ((count 0) (seed (next-seed (* id 7919))) (words '()))
    (if (= count words-per-document)
        words
        (loop (+ count 1) (next-seed seed)
              (cons (string-append "w" (number->string (modulo seed 20011))) words)))))

;; A node is #(word ids left right).
(define (insert tree word id)
  (if (not tree)
      (vector word (list id) #f #f)
      (let ((key (vector-ref tree 0)) (ids (vector-ref tree 1))
            (left (vector-ref tree 2)) (right (vector-ref tree 3)))
        (cond ((string=? word key)
               (vector key (cons id (filter (lambda (old) (> old (- id window-size))) ids))
                       left right))
              ((string<? word key) (vector key ids (insert left word id) right))
              (else (vector key ids left (insert right word id)))))))

(define (find-ids tree word)
  (cond ((not tree) '())
        ((string=? word (vector-ref tree 0)) (vector-ref tree 1))
        (else (find-ids (vector-ref tree (if (string<? word (vector-ref tree 0)) 2 3)) word))))

(define documents (make-hash-table))

(let loop ((id 1) (tree #f) (checksum 0))
  (if (> id document-count)
      (format #t "~a~%" checksum)
      (let* ((words (make-document id))
             (tree (fold (lambda (word tree) (insert tree word id)) tree words))
             (matches (sort (append-map (lambda (word) (find-ids tree word)) words) <)))
        (hashv-set! documents id words)
        (hashv-remove! documents (- id window-size))
        (loop (+ id 1) tree
              (fold (lambda (match sum) (modulo (+ (* sum 31) match) 1000003))
                    checksum matches)))))
